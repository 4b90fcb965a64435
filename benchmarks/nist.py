"""NIST's 27 nonlinear regression sets, calibrated with wide priors and inferred noise.

Usage: python benchmarks/nist.py FOLDER [--seed N] [NAME ...]

FOLDER holds NIST's .dat files, as NIST_STRD does in lmfit's source package. The priors follow
from NIST's two starting points. `distance` is the largest of any parameter from its
certified value, in certified sds: for the posterior's median, its mean and its peak. The certified
values are a least-squares fit, so a right but skewed posterior may lie away from them. Wherever the
median is over one sd away, emcee samples the same posterior, starting at the certified values.
"""

import argparse
import re
import time
from itertools import pairwise
from pathlib import Path

import emcee
import numpy as np
from numpy import arctan, cos, exp, pi, sin

from calibrant import Study, calibrate

WIDENING = 10  # each prior reaches this factor beyond the starting points, either way


def wave(x, period, even, odd):
    return even * cos(2 * pi * x / period) + odd * sin(2 * pi * x / period)


def peak(x, height, centre, width):
    return height * exp(-(((x - centre) / width) ** 2))


# By the name of a set, or by the name that a numbered family shares.
MODELS = {
    "Bennett5": lambda x, b: b[1] * (b[2] + x) ** (-1 / b[3]),
    "BoxBOD": lambda x, b: b[1] * (1 - exp(-b[2] * x)),
    "Chwirut": lambda x, b: exp(-b[1] * x) / (b[2] + b[3] * x),
    "DanWood": lambda x, b: b[1] * x ** b[2],
    "ENSO": lambda x, b: b[1] + wave(x, 12, *b[2:4]) + wave(x, *b[4:7]) + wave(x, *b[7:10]),
    "Eckerle4": lambda x, b: b[1] / b[2] * exp(-(((x - b[3]) / b[2]) ** 2) / 2),
    "Gauss": lambda x, b: b[1] * exp(-b[2] * x) + peak(x, *b[3:6]) + peak(x, *b[6:9]),
    "Hahn1": lambda x, b: rational(x, b[1:5], b[5:8]),
    "Kirby2": lambda x, b: rational(x, b[1:4], b[4:6]),
    "Lanczos": lambda x, b: sum(b[j] * exp(-b[j + 1] * x) for j in (1, 3, 5)),
    "MGH09": lambda x, b: b[1] * (x**2 + x * b[2]) / (x**2 + x * b[3] + b[4]),
    "MGH10": lambda x, b: b[1] * exp(b[2] / (x + b[3])),
    "MGH17": lambda x, b: b[1] + b[2] * exp(-x * b[4]) + b[3] * exp(-x * b[5]),
    "Misra1a": lambda x, b: b[1] * (1 - exp(-b[2] * x)),
    "Misra1b": lambda x, b: b[1] * (1 - (1 + b[2] * x / 2) ** -2),
    "Misra1c": lambda x, b: b[1] * (1 - (1 + 2 * b[2] * x) ** -0.5),
    "Misra1d": lambda x, b: b[1] * b[2] * x / (1 + b[2] * x),
    "Nelson": lambda x, b, x2: b[1] - b[2] * x * exp(-b[3] * x2),  # of log y
    "Rat42": lambda x, b: b[1] / (1 + exp(b[2] - b[3] * x)),
    "Rat43": lambda x, b: b[1] / (1 + exp(b[2] - b[3] * x)) ** (1 / b[4]),
    "Roszman1": lambda x, b: b[1] - b[2] * x - arctan(b[3] / (x - b[4])) / pi,
    "Thurber": lambda x, b: rational(x, b[1:5], b[5:8]),
}
# Rates, centres or periods of terms that could swap places.
EXCHANGEABLE = {"ENSO": (4, 7), "Gauss": (4, 7), "Lanczos": (2, 4, 6), "MGH17": (4, 5)}


def rational(x, above, below):
    def polynomial(coefficients):
        return sum(each * x**power for power, each in enumerate(coefficients))

    return polynomial(above) / polynomial([1, *below])


def family(name):
    return name if name in MODELS else name[:-1]


def read(path):
    """Rows of (start, start, certified value, certified sd), and the columns y, x, ..."""
    text = path.read_text()
    rows = re.findall(r"^\s*b\d+\s*=(.*)$", text, re.MULTILINE)
    return np.loadtxt(rows), np.loadtxt(text.rpartition("Data:")[2].splitlines()[1:]).T


def prior(starts):
    """Log-uniform where both starts are positive, else uniform about zero."""
    low, high = starts.min(), starts.max()
    if low > 0:
        return {"loguniform": [low / WIDENING, high * WIDENING]}
    reach = WIDENING * np.abs(starts).max()
    return {"uniform": [-reach, reach]}


def priors(name, table):
    """The ranges of exchangeable terms meet between their certified values, to fix the labels."""
    found = [prior(starts) for starts in table[:, :2]]
    rows = sorted((each - 1 for each in EXCHANGEABLE.get(family(name), ())), key=table[:, 2].item)
    for lower, upper in pairwise(rows):
        border = float(np.sqrt(table[lower, 2] * table[upper, 2]))
        found[lower]["loguniform"][1] = found[upper]["loguniform"][0] = border
    for each, certified in zip(found, table[:, 2], strict=True):
        ((low, high),) = each.values()
        assert low < certified < high, name
    return found


def measured(name, columns):
    return np.log(columns[0]) if name == "Nelson" else columns[0]


def study(name, table, columns, seed):
    names = [f"b{index + 1}" for index in range(len(table))]
    inputs = dict(zip(("x", "x2"), columns[1:], strict=False))

    def simulator(x, **given):
        b = [None, *(given.pop(each) for each in names)]
        return MODELS[family(name)](x, b, **given)

    return Study(
        parameters=dict(zip(names, priors(name, table), strict=True)),
        data={
            "table": inputs | {"y": measured(name, columns)},
            "inputs": list(inputs),
        },
        outputs={"y": {"noise": "infer"}},
        simulator={"function": simulator, "calling": "numpy"},
        model_error="none",
        seed=seed,
    )


def reference(name, table, columns):
    """Draws from emcee, in coordinates that the priors are uniform in."""
    kinds, ends = zip(*(each.popitem() for each in priors(name, table)), strict=True)
    logged, y = np.equal(kinds, "loguniform"), measured(name, columns)

    def flat(values):
        return np.where(logged, np.log(np.abs(values)), values)

    def natural(points):
        return np.where(logged, np.exp(np.where(logged, points, 0)), points)

    def log_density(points):
        b, noise = points[:, :-1], np.exp(points[:, -1])
        fitted = MODELS[family(name)](columns[1], [None, *natural(b).T[..., None]], *columns[2:])
        squares = np.sum((y - fitted) ** 2, axis=1) / noise**2
        density = -squares / 2 - (len(y) - 1) * np.log(noise) - noise / y.std()
        return np.where(((low < b) & (b < high)).all(axis=1), density, -np.inf)

    (low, high), rng = flat(np.transpose(ends)), np.random.default_rng(0)
    near = flat(rng.normal(table[:, 2], 1e-3 * table[:, 3], (200, len(table))))
    start = np.column_stack([near, rng.normal(np.log(0.05 * y.std()), 0.01, len(near))])
    sampler = emcee.EnsembleSampler(*start.shape, log_density, vectorize=True)
    sampler.run_mcmc(emcee.State(start, random_state=np.random.RandomState(0).get_state()), 20_000)
    return natural(sampler.get_chain(discard=10_000, thin=50, flat=True)[:, :-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_intermixed_args()
    names = arguments.names or sorted(path.stem for path in arguments.folder.glob("*.dat"))
    print("| Set | Converged | Median | Mean | Peak | sd / certified | CPU s | Median by emcee |")
    print("| --- " * 8 + "|")
    for name in names:
        table, columns = read(arguments.folder / f"{name}.dat")
        certified, sd, began = table[:, 2], table[:, 3], time.process_time()
        result = calibrate(study(name, table, columns, arguments.seed))
        labels = list(result.summary["parameters"])
        peak = [result.summary["map"][each] for each in labels]
        draws = result.samples[labels].to_numpy()
        centres = np.array([np.median(draws, axis=0), draws.mean(axis=0), peak])
        distances = np.abs((centres - certified) / sd).max(axis=1)
        ratios = draws.std(axis=0) / sd
        cells = [name, "yes" if result.summary["converged"] else "no"]
        cells += [f"{each:.2f}" if each < 1000 else f"{each:.0e}" for each in distances]
        cells += [f"{ratios.min():.2g} to {ratios.max():.2g}", f"{time.process_time() - began:.1f}"]
        cells.append("")
        if distances[0] > 1:
            other = np.median(reference(name, table, columns), axis=0)
            cells[-1] = f"{np.abs((other - certified) / sd).max():.2f}"
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
