"""How the modular method's answer moves with the share of the tests that calibrate."""

from collections.abc import Sequence
from typing import Any

from calibrant.errors import InputError
from calibrant.model_error.modular import ModularMethod
from calibrant.progress import SILENT, Progress
from calibrant.study import Study
from calibrant.workflow.calibration import calibrate
from calibrant.workflow.running import StoreFolder

SHARES = (0.15, 0.35, 0.5)


def share_sensitivity(
    study: Study,
    shares: Sequence[float] = SHARES,
    *,
    store: StoreFolder = None,
    progress: Progress = SILENT,
) -> list[dict[str, Any]]:
    """A row for each share and parameter, the study's own share first.

    Another share calibrates on other tests, so each is a whole calibration with one store of runs.
    """
    if not isinstance(method := study.method, ModularMethod):
        raise InputError(
            f'Only kind = "modular" splits the tests, and this study has "{method.kind}".',
            "For the priors, see `prior_sensitivity` in summary.json.",
            study.file,
            "model_error.kind",
        )
    if wrong := [share for share in shares if not 0 < share < 1]:
        raise InputError(f"{wrong[0]:g} is not a share.", "Give a number between 0 and 1.")
    variants = {}
    for share in dict.fromkeys([method.calibration_share, *shares]):
        keys = {"calibration_share": share, "initial_share": min(method.initial_share, share)}
        variant = variants[share] = study.changed(model_error=method.model_dump() | keys)
        # A share that cannot be met is refused before any run is spent.
        variant.method.plan(variant.parameters, variant.data.only(variant.training))
    summaries = {}
    for share, variant in variants.items():
        progress.say(f"With calibration_share = {share:g}:")
        summaries[share] = calibrate(variant, store=store, progress=progress).summary
    own = summaries[method.calibration_share]["parameters"]
    return [
        {
            "calibration_share": share,
            "calibration_tests": len(summary["tests"]["calibration"]),
            "parameter": name,
            **{key: figures[key] for key in ("mean", "sd", "q025", "q975")},
            "shift": (figures["mean"] - own[name]["mean"]) / (own[name]["sd"] or float("nan")),
            "converged": summary["converged"],
        }
        for share, summary in summaries.items()
        for name, figures in summary["parameters"].items()
    ]
