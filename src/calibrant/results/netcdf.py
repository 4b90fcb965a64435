"""`posterior.nc`, in ArviZ's layout. Written with netCDF4 alone, as xarray is slow to import."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from calibrant.data.campaign import Campaign
from calibrant.numerics.arrays import Floats
from calibrant.results.fit import Fit

SAMPLE = ("chain", "draw")


def write_posterior(file: Path, fit: Fit, observed: Campaign) -> None:
    """`observed` holds the cells that are in the likelihood."""
    from netCDF4 import Dataset

    series, labels = observed.series.values(), np.array(list(map(str, observed.labels)), object)
    cells = {
        "output": np.repeat(np.array(list(observed.series), object), list(map(len, series))),
        "test": labels[observed.cell_tests],
    }
    measured = np.concatenate([each.output.natural(each.values) for each in series])
    posterior = dict(zip(_variables(fit.names), np.moveaxis(fit.chains, -1, 0), strict=True))
    groups = {
        "posterior": (SAMPLE, posterior),
        "sample_stats": (SAMPLE, {"lp": fit.log_posterior}),
        "observed_data": (("obs",), {"y": measured}),
        "log_likelihood": ((*SAMPLE, "obs"), {"y": fit.log_likelihood}),
    }
    try:
        with Dataset(file, "w") as root:
            for name, (dimensions, variables) in groups.items():
                _write_group(root.createGroup(name), dimensions, variables, cells)
    except RuntimeError as error:  # how netCDF reports a full disk
        raise OSError(error) from None


def read_posterior(file: Path, names: Sequence[str]) -> tuple[Floats, Floats, Floats]:
    """The chains, the log posterior and the pointwise log likelihood."""
    from netCDF4 import Dataset

    with Dataset(file) as root:
        root.set_auto_mask(False)
        chains = np.stack([root["posterior"][name][:] for name in _variables(names)], axis=-1)
        return chains, root["sample_stats"]["lp"][:], root["log_likelihood"]["y"][:]


def _write_group(
    group: Any, dimensions: tuple[str, ...], variables: dict[str, Floats], cells: dict[str, Any]
) -> None:
    for dimension, size in zip(dimensions, next(iter(variables.values())).shape, strict=True):
        group.createDimension(dimension, size)
        group.createVariable(dimension, "i8", (dimension,))[:] = np.arange(size)
    for name, values in variables.items():
        group.createVariable(name, "f8", dimensions)[:] = values
    if "obs" in dimensions:
        for name, texts in cells.items():
            group.createVariable(name, str, ("obs",))[:] = texts
        group["y"].coordinates = " ".join(cells)


def _variables(names: Sequence[str]) -> list[str]:
    """Names that netCDF allows, and that differ from each other and from the dimensions."""
    taken = list(SAMPLE)
    for name in names:
        name = re.sub(r"[/\x00-\x1f\x7f]|^\W|\s$", "_", name[:60]) or "_"
        while name in taken:
            name += "_"
        taken.append(name)
    return taken[len(SAMPLE) :]
