"""What `summary.json` holds."""

from collections.abc import Mapping, Sequence
from math import isfinite
from typing import Any

import numpy as np

from calibrant.analysis.marginals import describe
from calibrant.analysis.validation import Scored, summarise_scores
from calibrant.finding import Finding
from calibrant.formats.manifest import FORMAT
from calibrant.model_error.treatment import Treatment
from calibrant.results.fit import Fit
from calibrant.samplers.policy import Posterior
from calibrant.study import Study
from calibrant.workflow.failures import failure_records
from calibrant.workflow.supply import Supply


def summarise(
    study: Study,
    treatment: Treatment,
    posterior: Posterior,
    fit: Fit,
    supplies: Sequence[Supply],
    scored: Scored,
    findings: Sequence[Finding],
) -> dict[str, Any]:
    """It makes no run, so that its counts of runs are final and agree with the findings'."""
    columns = zip(fit.values.T, posterior.ess, posterior.rhat, strict=True)
    marginals = {name: describe(*each) for name, each in zip(treatment.names, columns, strict=True)}
    for name, value in treatment.estimates.items():
        marginals[name] = describe(np.array([value]), np.nan, np.nan)
    parameters = {name: marginals.pop(name) for name in study.parameters.names}
    calibration = treatment.fitted.data.labels
    fitted = set(calibration)
    summary = {
        "format": FORMAT,
        "model_error": study.method.kind,
        "converged": all(finding.code != "unconverged" for finding in findings),
        "parameters": parameters,
        "map": dict(zip(parameters, fit.peak, strict=False)),
        "model_error_parameters": marginals,
        "simulator_runs": {
            key: sum(supply.counts[key] for supply in supplies)
            for key in ("new", "reused", "failed")
        },
        "tests": {
            "calibration": calibration,
            "discrepancy": [each for each in treatment.problem.data.labels if each not in fitted],
            "holdout": [study.data.labels[position] for position in study.holdout],
        },
        "emulator": {
            supply.source.dataset.qualified(output): checks
            for supply in supplies
            if supply.emulated
            for output, checks in supply.emulator.checks.items()
        },
        "emulator_by_runs": [
            {"runs": runs, "output": supply.source.dataset.qualified(output), **checks}
            for supply in supplies
            for runs, outputs in sorted(supply.accuracy.items())
            for output, checks in outputs.items()
        ],
        "failures": [record for supply in supplies for record in failure_records(supply)],
        "validation": summarise_scores(scored, study.data),
        "findings": [finding._asdict() for finding in findings],
    }
    return {key: plain(value) for key, value in summary.items()}


def evidence(study: Study, treatment: Treatment, posterior: Posterior) -> dict[str, float | None]:
    """Of the measurements in their own units. It calls a simulator that is not emulated."""
    if not treatment.has_evidence:
        return {"log_evidence": None, "log_evidence_error": None}
    log_evidence, error = posterior.evidence(treatment.fastest_target, study.rng("evidence"))
    jacobian = treatment.fitted.data.log_jacobian.sum()
    return {"log_evidence": log_evidence + jacobian, "log_evidence_error": error}


def plain(value: Any) -> Any:
    """As strict JSON has it: no NaN, and no NumPy types."""
    if isinstance(value, Mapping):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not isfinite(value) else value
