"""Model error inside the parameters, after Sargsyan, Huan and Najm: `y = f(x, λ + δ(ξ)) + ε`."""

from calibrant.model_error.embedded.method import EmbeddedMethod

__all__ = ["EmbeddedMethod"]
