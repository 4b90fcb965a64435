"""What to believe of a posterior: findings, and the figures behind them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from calibrant.analysis import identifiability, modes, residuals
from calibrant.analysis.extrapolation import held_out_beyond
from calibrant.analysis.identifiability import Marginal
from calibrant.analysis.information import information, prior_sensitivity
from calibrant.analysis.linearisation import Linearisation
from calibrant.analysis.validation import Scored
from calibrant.finding import Finding
from calibrant.model_error.treatment import Treatment
from calibrant.numerics.arrays import Floats
from calibrant.samplers.policy import Posterior
from calibrant.study import Study


@np.errstate(all="ignore")
def diagnose(
    study: Study, treatment: Treatment, posterior: Posterior, scored: Scored
) -> tuple[list[Finding], dict[str, Any]]:
    """The findings, and further fields for the summary."""
    parameters, values = treatment.problem.parameters, treatment.values(posterior.draws)
    names, theta = parameters.names, treatment.theta(values)
    linear = Linearisation(treatment, values, _centre(treatment, posterior), study.rng("diagnosis"))
    marginals = list(map(Marginal, parameters.calibrated, theta.T, strict=True))
    peaks = modes.separate(parameters, theta)
    found = [
        *_misfit_findings(study, linear, scored),
        *modes.multimodal(names, theta, peaks, posterior.converged),
        *_parameter_findings(study, linear, marginals, theta[peaks[0]]),
        *held_out_beyond(study.data, study.holdout, treatment.problem.data),
    ]
    ratios = {each.parameter.name: round(each.sd_ratio, 4) for each in marginals}
    return found, {
        "information": {"sd_ratio": ratios} | information(linear),
        "prior_sensitivity": prior_sensitivity(treatment, values),
        "modes": modes.describe_modes(names, theta, peaks),
    }


def _centre(treatment: Treatment, posterior: Posterior) -> Floats:
    """The best draw's parameters, with a typical model error."""
    z, count = np.median(posterior.draws, axis=0), len(treatment.problem.parameters)
    best = posterior.draws[np.argmax(posterior.log_posterior)]
    z[:count] = best[:count]
    centre: Floats = treatment.values(z[None])
    return centre


def _parameter_findings(
    study: Study, linear: Linearisation, marginals: list[Marginal], main_mode: Floats
) -> Iterator[Finding]:
    for marginal, stated in zip(marginals, study.parameters.calibrated, strict=True):
        yield from identifiability.at_bound(marginal, stated)
    trade_offs = identifiability.trade_offs(marginals, main_mode, linear)
    trading = {name for finding in trade_offs for name in finding.subject.split(", ")}
    for marginal in marginals:
        if marginal.parameter.name not in trading:
            yield from identifiability.unidentified(marginal)
    yield from trade_offs
    if study.method.kind != "none":
        yield from identifiability.mimicked(marginals, linear)


def _misfit_findings(study: Study, linear: Linearisation, scored: Scored) -> Iterator[Finding]:
    parts = [residuals.scored_surprises(study.data, scored)] if scored else []
    if len(study.holdout):
        parts.append(residuals.fitted_surprises(linear.treatment, linear.values))
    cells = residuals.Surprises(*map(np.concatenate, zip(*parts, strict=True))) if parts else None
    outlying = residuals.outlying(cells) if cells else {}
    kind, fitted = study.method.kind, map(str, linear.treatment.fitted.data.labels)
    ignored = list(residuals.misfits(linear, list(outlying))) if kind == "none" else []
    yield from ignored
    # With no model error to take it up, an outlier drags the prediction of every other test.
    if scored and not (kind == "none" and outlying.keys() & set(fitted)):
        told = {finding.subject for finding in ignored}
        low = residuals.undercovered(scored, kind)
        yield from (finding for finding in low if finding.subject not in told)
    if cells:
        yield from residuals.outliers(cells, outlying)
