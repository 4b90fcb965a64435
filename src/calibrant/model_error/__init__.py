"""The treatments of model error. A new kind is one file here and one line below."""

from calibrant.model_error.embedded import EmbeddedMethod
from calibrant.model_error.hierarchical import HierarchicalMethod
from calibrant.model_error.koh import KohMethod
from calibrant.model_error.modular import ModularMethod
from calibrant.model_error.none import NoneMethod
from calibrant.model_error.treatment import Method

METHODS: dict[str, type[Method]] = {
    "koh": KohMethod,
    "modular": ModularMethod,
    "embedded": EmbeddedMethod,
    "hierarchical": HierarchicalMethod,
    "none": NoneMethod,
}
