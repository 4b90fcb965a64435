"""The report's tables, as text."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from calibrant.report.material import Material
from calibrant.report.wording import short, some_of, to_precision

MOST_ROWS = 40


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""


def parameters(material: Material) -> Table:
    rows, kind = [], material.summary["model_error"]
    for each in material.parameters.calibrated:
        figures = material.summary["parameters"][each.name]
        numbers = _estimate(*(figures[key] for key in ("mean", "sd", "q025", "q975")))
        ratio = material.narrowing(each)
        learnt = f"{ratio:.0%}" if ratio >= 0.01 else "< 1%"
        if material.spreads(each.name):
            draws = material.draws[each.name]
            spread = _estimate(draws.mean(), draws.std(), *np.quantile(draws, [0.025, 0.975]))
            centre, whole = ("λ", "λ + δ") if kind == "embedded" else ("centre", "new group")
            rows.append([f"{each.name} ({centre})", *numbers, learnt])
            rows.append([f"{each.name} ({whole})", *spread, ""])
        else:
            rows.append([each.name, *numbers, learnt])
    fixed = ", ".join(f"{name} = {value:g}" for name, value in material.parameters.fixed.items())
    header = "Parameter", "Mean", "sd", "95% interval", "sd / prior's"
    return Table(header, rows, fixed and f"Held fixed: {fixed}.")


def model_error(material: Material) -> Table:
    rows = [
        [name, *_estimate(x["mean"], x["sd"], x["q025"], x["q975"])]
        if x["sd"]
        else [name, short(x["mean"]), "", "set once"]
        for name, x in material.summary["model_error_parameters"].items()
        if not re.search(r"\.length\.|\.test_length$", name)
    ]
    more = len(rows) < len(material.summary["model_error_parameters"])
    note = "An amplitude is an sd of the model error. Its length scales are in summary.json."
    return _first(("Model error and noise", "Mean", "sd", "95% interval"), rows, note * more)


def validation(material: Material) -> Table:
    rows = [
        [
            f"ln {name}" if "log_rmse" in x else name,
            *(short(x.get(f"log_{k}", x[k])) for k in ("rmse_nominal", "rmse")),
            "-" if "log_rmse" in x else short(x["crps"]),
            short(x["coverage"], ".0%"),
        ]
        for name, x in material.summary["validation"].items()
    ]
    note = "RMSE is the root mean square error. CRPS also scores the width; less is better."
    return _first(("Output", "RMSE before", "RMSE after", "CRPS", "In 95% interval"), rows, note)


def budget(material: Material) -> Table:
    logs = {
        dataset.qualified(output.name): output.log
        for dataset in material.study.data.datasets
        for output in dataset.outputs
    }
    rows = [
        [f"ln {name}" if logs[name] else name, *(short(x**0.5, ".2g") for x in parts.values())]
        for name, parts in material.exhibit("budget").items()
    ]
    return _first(("sd from", "Posterior", "Model error", "Emulator", "Noise"), rows)


def priors(material: Material) -> Table:
    best = material.summary["information"]["best_tests"]
    moves = material.summary["prior_sensitivity"]
    rows = [
        [
            name,
            ", ".join(best[name]) or "-",
            *(short(moves[name][key]["shift"], "+z.2f") for key in ("parameters", "model_error")),
        ]
        for name in (each.name for each in material.featured)
    ]
    header = "Parameter", "Best tests", "Shift by priors", "By model error's priors"
    note = (
        "A shift is how far the mean would move, in sds, if those priors counted twice. A flat "
        "prior gives none, even if its bounds matter."
    )
    return Table(header, rows, note)


def emulator(material: Material) -> Table:
    rows = [
        [name, short(x["q2"], ".4f"), short(x["loo_rmse"]), short(x["coverage"], ".0%")]
        for name, x in material.summary["emulator"].items()
    ]
    note = "Q² is the share of the runs' variance that the emulator predicts."
    return _first(("Output", "Q²", "RMSE", "In 95% interval"), rows, note)


def sampler(material: Material) -> Table:
    figures = material.summary["parameters"].items()
    rows = [
        [name, short(x["ess"], ",.0f"), short(x["rhat"], ".4f")]
        for name, x in sorted(figures, key=lambda pair: -(pair[1]["rhat"] or 1))
    ]
    chains, draws = material.log_posterior.shape
    note = (
        f"From {chains:,} chains of {draws:,} draws. Convergence needs an R-hat below 1.01 and "
        f"{material.study.settings.sampler.ess:,} effective draws."
    )
    return _first(("Parameter", "Effective draws", "R-hat"), rows, note)


def distributions(material: Material) -> Table:
    rows = []
    for name, marginal in material.joint.marginals.items():
        if best := marginal.best:
            fitted, sd = best.distribution, float(marginal.draws.std())
            # More digits, the more sds the mean lies from zero.
            digits = 4 + int(np.log10(1 + abs(marginal.draws.mean()) / sd))
            arguments = ", ".join(f"{key} {x:.{digits}g}" for key, x in fitted.named.items())
            cut = f", cut to {fitted.low:g} to {fitted.high:g}" * bool(fitted.mass < 0.999)
            rows.append([name, fitted.family.name, arguments + cut, f"{best.distance:.3f}"])
        else:
            rows.append(
                [name, "discrete" if marginal.discrete else "none fits", "use the draws", ""]
            )
    note = "Distance is the greatest gap in probability between the draws and the fit."
    header = "Parameter", "Family", "Arguments", "Distance"
    return Table(header, rows, " ".join([note, *material.joint.warnings]))


def facts(material: Material) -> Iterator[tuple[str, str]]:
    record, summary = material.exhibits.get("provenance", {}), material.summary
    yield "Seed", str(material.study.settings.seed)
    if versions := record.get("versions"):
        yield "Versions", ", ".join(f"{name} {number}" for name, number in versions.items())
    for name, source in record.get("sources", {}).items():
        of = f" of {name}" * bool(name)
        if source["bytes"]:
            yield f"SHA-256 of {source['file']}", source["bytes"]
        yield f"Digest of the values used{of}", source["values"]
        yield f"Digest of the simulator{of}", source["simulator"] or "none: it has no source file"
    runs = summary["simulator_runs"]
    yield "Simulator runs", ", ".join(f"{count:,} {kind}" for kind, count in runs.items())
    if (evidence := summary["log_evidence"]) is not None:
        error = summary["log_evidence_error"]
        yield "Log evidence", f"{evidence:.2f}" + (f" ± {error:.2f}" if error else "")


def _estimate(mean: float, sd: float, low: float, high: float) -> list[str]:
    mean_, sd_, low_, high_ = (to_precision(each, sd) for each in (mean, sd, low, high))
    return [mean_, sd_, f"{low_} to {high_}"]


def _first(header: Sequence[str], rows: Sequence[Sequence[str]], note: str = "") -> Table:
    return Table(
        header, rows[:MOST_ROWS], f"{note} {some_of(MOST_ROWS, len(rows), 'rows')}".strip()
    )
