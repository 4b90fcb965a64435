"""Fitted distributions as CSV, JSON or a Dakota variables block."""

import json
from io import StringIO
from math import exp, isfinite, log
from typing import Any, Literal, get_args

import numpy as np

from calibrant.analysis.fitted import Candidate, Joint, Marginal
from calibrant.errors import InputError, suggest
from calibrant.formats.csv_writer import write_csv
from calibrant.formats.dakota_variables import Variable, variables_block

Format = Literal["csv", "json", "dakota"]

FAR = 10  # standard deviations
NEGLIGIBLE = 1e-9  # of a distribution beyond a bound that Dakota cannot be told of


def export(joint: Joint, form: Format) -> str:
    """Whatever does not fit is left out, or given as a histogram of the draws."""
    if form not in get_args(Format):
        raise InputError(f"{form!r} is not a format.", suggest(form, get_args(Format)))
    return {"csv": _csv, "json": _json, "dakota": _dakota}[form](joint)


def _json(joint: Joint) -> str:
    content = {
        "format": 1,
        "parameters": {name: _described(each) for name, each in joint.marginals.items()},
        "names": list(joint.marginals),
        "correlation": joint.correlation.tolist(),
        "gaussian_copula": joint.copula.correlation.tolist() if joint.copula.fits else None,
        "warnings": joint.warnings,
    }
    return json.dumps(content, indent=2, allow_nan=False) + "\n"


def _described(marginal: Marginal) -> dict[str, Any]:
    if marginal.discrete:
        values, probabilities = (each.tolist() for each in marginal.levels)
        fields = {"distribution": "discrete", "values": values, "probabilities": probabilities}
    elif best := marginal.best:
        fields = _fit(best)
    else:
        values, shares = (each.tolist() for each in marginal.table)
        fields = {"distribution": "empirical", "values": values, "cdf": shares}
    return fields | {
        "mean": marginal.draws.mean(),
        "sd": marginal.draws.std(),
        "independent_draws": marginal.independent,
        "tried": [_fit(each) | {"fits": each.fits} for each in marginal.candidates],
    }


def _fit(candidate: Candidate) -> dict[str, Any]:
    distribution = candidate.distribution
    return {
        "distribution": distribution.family.name,
        "arguments": distribution.named,
        "low": distribution.low if isfinite(distribution.low) else None,
        "high": distribution.high if isfinite(distribution.high) else None,
        "ks_distance": candidate.distance,
        "ks_p_value": candidate.p_value,
    }


def _csv(joint: Joint) -> str:
    rows = list(map(_described, joint.marginals.values()))
    columns: dict[str, Any] = {"parameter": list(joint.marginals)}
    columns["distribution"] = [row["distribution"] for row in rows]
    pairs = [[*row.get("arguments", {}).items(), *[(None, None)] * 3] for row in rows]
    for j in range(3):
        columns[f"argument_{j + 1}"], columns[f"value_{j + 1}"] = zip(
            *(pair[j] for pair in pairs), strict=True
        )
    for key in ("low", "high", "mean", "sd", "ks_distance", "ks_p_value", "independent_draws"):
        columns[key] = [row.get(key) for row in rows]
    copula = np.where(joint.copula.fits, joint.copula.correlation, np.nan)
    for label, matrix in (("correlation", joint.correlation), ("copula", copula)):
        columns |= {f"{label}.{name}": matrix[:, j] for j, name in enumerate(joint.marginals)}
    write_csv(stream := StringIO(), columns)
    return stream.getvalue()


def _dakota(joint: Joint) -> str:
    if flaw := joint.copula.flaw(list(joint.marginals)):
        raise InputError(
            f"{flaw} A variables block would misstate it.",
            "Give Dakota the draws of `calibrant sample`, as a list_parameter_study.",
        )
    variables = [_variable(name, each) for name, each in joint.marginals.items()]
    return variables_block(variables, joint.copula.correlation)


def _variable(name: str, marginal: Marginal) -> Variable:
    if marginal.discrete:
        values, counts = marginal.levels
        return Variable(name, "histogram_point", {"abscissas": values, "counts": counts})
    if (best := marginal.best) and (keywords := _native(best)):
        return Variable(name, best.distribution.family.name, keywords)
    values, shares = marginal.table
    counts = np.diff(shares, append=1)
    return Variable(name, "histogram_bin", {"abscissas": values, "counts": counts})


def _native(candidate: Candidate) -> dict[str, float] | None:
    """None where Dakota lacks the family, or cannot truncate it."""
    distribution = candidate.distribution
    first, second = distribution.arguments
    bounds = {"lower_bounds": distribution.low, "upper_bounds": distribution.high}
    match distribution.family.name:
        case "normal":
            return {"means": first, "std_deviations": second} | bounds
        case "lognormal":
            # Dakota takes neither zero nor infinity here.
            bounds["lower_bounds"] = max(distribution.low, first * exp(-FAR * second))
            bounds["upper_bounds"] = min(distribution.high, first * exp(FAR * second))
            return {"lambdas": log(first), "zetas": second} | bounds
        case "uniform":
            return bounds
        case "beta":
            return {"alphas": first, "betas": second} | bounds
        case "gamma" | "weibull" if distribution.mass > 1 - NEGLIGIBLE:
            return {"alphas": first, "betas": second}
    return None
