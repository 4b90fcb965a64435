"""Parameters and their priors."""

from calibrant.parameters.collection import Parameter, Parameters
from calibrant.parameters.priors import Continuous, Discrete, Exponential, Prior, quantiles

__all__ = ["Continuous", "Discrete", "Exponential", "Parameter", "Parameters", "Prior", "quantiles"]
