"""Does `compare` keep the treatment that made the data, and reject `none` when it is wrong?

Each data set is synthetic: a decay curve measured three times in each of 16 tests, with a truth,
inputs, noise and model error of its own. The model error's rms is three times the noise.
"""

import argparse
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from calibrant import Study
from calibrant.workflow.comparison import compare

MAKERS = ("none", "koh", "embedded", "hierarchical")
NOISE, RATIO, TARGET = 0.02, 3, 0.9
TIMES = np.array([0.3, 0.9, 1.8])


def decay(load, time, height, rate):
    return height * load * np.exp(-rate * time)


def model_error(maker, inputs, truth, rng):
    """Of unit rms on average: a Matérn 5/2 process, or `height` drawn for each row or test."""
    rows = len(inputs["time"])
    if maker == "none":
        return np.zeros(rows)
    if maker == "koh":
        unit = np.column_stack([(each - each.min()) / np.ptp(each) for each in inputs.values()])
        distance = np.sqrt(5) * np.linalg.norm(unit[:, None] - unit, axis=-1) / 0.5
        kernel = (1 + distance + distance**2 / 3) * np.exp(-distance)
        error = rng.multivariate_normal(np.zeros(rows), kernel, method="eigh")
        return error / np.sqrt(np.mean(error**2))
    effect = decay(**inputs, **truth)
    sharing = len(TIMES) if maker == "hierarchical" else 1
    germ = np.repeat(rng.standard_normal(rows // sharing), sharing)
    return germ * effect / np.sqrt(np.mean(effect**2))


def synthetic_study(maker, tests, seed):
    rng = np.random.default_rng([seed, MAKERS.index(maker)])
    truth = {"height": rng.uniform(1, 2), "rate": rng.uniform(0.4, 1.2)}
    load = np.repeat(rng.uniform(0.5, 1.5, tests), len(TIMES))
    inputs = {"load": load, "time": np.tile(TIMES, tests)}
    value = decay(**inputs, **truth) + RATIO * NOISE * model_error(maker, inputs, truth, rng)
    return Study(
        seed=seed,
        parameters={
            "height": {"normal": [1.5, 0.5], "nominal": 1.5},
            "rate": {"normal": [0.8, 0.3], "nominal": 0.8},
        },
        data={
            "table": inputs | {"y": rng.normal(value, NOISE)},
            "inputs": ["load"],
            "along": "time",
        },
        outputs={"y": {"noise": NOISE}},
        simulator={"function": decay, "calling": "numpy"},
        emulator="none",
        sampler={"ess": 400},
    )


def trial(maker, tests, seed):
    started = time.process_time()
    summary = compare(synthetic_study(maker, tests, seed)).summary
    rows = summary["candidates"]
    verdicts = {name: row["verdict"] for name, row in rows.items()}
    return Counter(
        kept=verdicts.get(maker) in ("best", "tied"),
        recommended=summary["recommended"] == maker,
        rejected=verdicts["none"] == "rejected",
        by_score=rows["none"]["behind"] > (rows["none"]["margin"] or np.inf),
        unsound=len(summary["failed"]) + list(verdicts.values()).count("unconverged"),
        seconds=time.process_time() - started,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=30)
    parser.add_argument("--tests", type=int, default=16)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--makers", nargs="+", default=MAKERS, choices=MAKERS)
    parser.add_argument("--workers", type=int)
    given, met = parser.parse_args(), True
    print(
        "| Made by | Best or tied | Recommended | `none` rejected | By score alone "
        "| Fits failed or unconverged | CPU s each |"
    )
    print("| --- " * 7 + "|")
    seeds = range(given.first_seed, given.first_seed + given.sets)
    with ProcessPoolExecutor(given.workers) as pool:
        for maker in given.makers:
            total = sum(pool.map(partial(trial, maker, given.tests), seeds), Counter())
            keys = ("kept", "recommended", "rejected", "by_score")
            counts = " | ".join(f"{total[key]:d}/{given.sets}" for key in keys)
            seconds = total["seconds"] / given.sets
            print(f"| `{maker}` | {counts} | {total['unsound']} | {seconds:.1f} |", flush=True)
            met &= total["kept"] >= TARGET * given.sets
            met &= maker == "none" or total["rejected"] >= TARGET * given.sets
    sys.exit(0 if met else "A target was missed: 9 in 10 kept, and `none` rejected as often.")


if __name__ == "__main__":
    main()
