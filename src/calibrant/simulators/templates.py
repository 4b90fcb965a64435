"""Jinja templates for decks and arguments. A value is written once, as text, and never re-read."""

import re
from collections.abc import Mapping
from functools import cache
from math import isfinite
from traceback import walk_tb
from typing import TYPE_CHECKING, Any, Protocol

from calibrant.errors import InputError
from calibrant.formats.numbers import fortran_real

if TYPE_CHECKING:
    from jinja2 import Environment

_MARKUP = re.compile(r"\{[{%#]")
_BY_NAME = "values"  # values["T (K)"] reaches a name that is not an identifier
_CARD, _CARD_COUNT = "sensitivity", "sensitivity_count"
_CARD_MODES = {"replace": 1, "add": 2, "multiply": 3}


class Template(Protocol):
    required: dict[str, int]  # the names that must be given, and the line of each
    names: set[str]  # every name that it reads

    def render(self, values: Mapping[str, Any]) -> str: ...


class JinjaTemplate:
    def __init__(self, text: str, source: str) -> None:
        self._text, self._source = text, source
        self.required: dict[str, int] = {}
        self.names: set[str] = set()
        self._compiled = self._compile() if _MARKUP.search(text) else None

    def __reduce__(self) -> tuple[Any, ...]:
        return JinjaTemplate, (self._text, self._source)

    def render(self, values: Mapping[str, Any]) -> str:
        if self._compiled is None:
            return self._text
        cards: list[int] = []

        def sensitivity(number: int, mode: str | int, value: float) -> str:
            if number in cards:
                raise ValueError(f"sensitivity coefficient {number} has two cards")
            cards.append(number)
            return _sensitivity_card(number, mode, value)

        def text(count: int) -> str:
            assert self._compiled
            cards.clear()
            helpers = {_BY_NAME: values, _CARD: sensitivity, _CARD_COUNT: count}
            return str(self._compiled.render({**helpers, **values}))

        try:
            rendered = text(0)
            # TRACE wants the number of cards before the cards themselves.
            return text(len(cards)) if cards else rendered
        except Exception as error:
            frames = walk_tb(error.__traceback__)
            lines = [line for frame, line in frames if frame.f_code.co_filename == "<template>"]
            place = f"line {lines[-1]}" if lines else None
            problem = f"The template cannot be filled in: {str(error).rstrip('.')}."
            raise InputError(problem, "", self._source, place) from None

    def _compile(self) -> Any:
        from jinja2 import TemplateSyntaxError, meta, nodes

        try:
            tree = _environment().parse(self._text)
            for node in tree.find_all(
                (nodes.Include, nodes.Extends, nodes.Import, nodes.FromImport)
            ):
                raise TemplateSyntaxError("a template cannot read other files", node.lineno)
            free = meta.find_undeclared_variables(tree)
            compiled = _environment().from_string(self._text)
        except (TemplateSyntaxError, RecursionError) as error:
            raise InputError(
                f"The template is not valid Jinja: {getattr(error, 'message', 'too deep')}",
                "Put plain braces between {% raw %} and {% endraw %}.",
                self._source,
                f"line {getattr(error, 'lineno', 1)}",
            ) from None
        for name in tree.find_all(nodes.Name):
            if name.name in free - {_BY_NAME, _CARD, _CARD_COUNT}:
                self.required.setdefault(name.name, name.lineno)
            elif name.name in {_BY_NAME, _CARD, *_environment().globals}:
                self.names.add(name.name)  # a parameter may bear a helper's name, such as range
        for item in tree.find_all(nodes.Getitem):
            if item.node == nodes.Name(_BY_NAME, "load") and isinstance(item.arg, nodes.Const):
                self.required.setdefault(str(item.arg.value), item.lineno)
        self.names |= self.required.keys()
        return compiled


@cache
def _environment() -> Environment:
    from jinja2 import StrictUndefined
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    environment = ImmutableSandboxedEnvironment(
        undefined=StrictUndefined, keep_trailing_newline=True, finalize=_spell
    )
    environment.filters |= {"fortran": fortran_real, "integer": _integer}
    return environment


def _spell(value: object) -> object:
    """A real keeps its decimal point: an E descriptor reads Python's 1e-05 as 1e-9."""
    if isinstance(value, complex) or (isinstance(value, float) and not isfinite(value)):
        raise ValueError(f"{value} is not a finite real number")
    if not isinstance(value, float):
        return value
    text = repr(float(value))
    return text if "." in text else text.replace("e", ".0e")


def _integer(value: float, width: int = 0) -> str:
    if not float(value).is_integer():
        raise ValueError(f"{value} is not a whole number")
    if width and len(str(int(value))) > width:
        raise ValueError(f"{int(value)} does not fit in {width} columns")
    return str(int(value)).rjust(width)


def _sensitivity_card(number: int, mode: str | int, value: float) -> str:
    code = _CARD_MODES.get(mode) if isinstance(mode, str) else mode
    if code is None or code not in _CARD_MODES.values():
        raise ValueError(f"a card's mode is replace, add or multiply, not {mode!r}")
    return f"{_integer(number, 14)}{_integer(code, 14)} {fortran_real(value, 13)}"
