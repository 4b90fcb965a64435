"""Times a wide embedding on synthetic data: 22 correlated parameters and 77 measurements.

    python benchmarks/wide_embedding.py [linear|traced|callback] [PARAMETERS] [--bound B]

`linear` is a plain NumPy function that is linear in its parameters. The other two bend it a
little, in a way that JAX can trace and in a way that it cannot.
"""

import argparse
import time

import numpy as np

import calibrant

SITES = 77
SPREAD, NOISE = 0.3, 0.1


def wide_study(style, count, bound):
    rng = np.random.default_rng(0)
    responses = rng.gamma(1.0, size=(SITES, count))
    truth = rng.standard_normal(count)
    bend = {"linear": lambda x: x, "traced": lambda x: x + 0.002 * x**2}.get(
        style, lambda x: 200 * np.expm1(x / 200)
    )
    fluxes = truth + SPREAD * rng.standard_normal(responses.shape)
    measured = bend(np.sum(responses * fluxes, axis=1)) + NOISE * rng.standard_normal(SITES)

    def concentration(**given):
        return bend(sum(given[f"r{j}"] * given[f"flux{j}"] for j in range(count)))

    inputs = {f"r{j}": column for j, column in enumerate(responses.T)}
    study = calibrant.Study(
        parameters={f"flux{j}": {"normal": [0, 2]} for j in range(count)},
        data={"table": inputs | {"y": measured}, "inputs": list(inputs)},
        outputs={"y": {"noise": NOISE}},
        simulator={"function": concentration, "calling": "numpy"},
        emulator="none",
        model_error={"kind": "embedded", "coefficient_bound": bound},
    )
    return study, truth, inputs, SPREAD * np.linalg.norm(responses, axis=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "style", nargs="?", default="linear", choices=["linear", "traced", "callback"]
    )
    parser.add_argument("parameters", nargs="?", type=int, default=22)
    parser.add_argument("--bound", type=float)
    arguments = parser.parse_args()
    study, truth, inputs, true_sd = wide_study(
        arguments.style, arguments.parameters, arguments.bound
    )
    started = time.perf_counter()
    result = calibrant.calibrate(study)
    print(f"{time.perf_counter() - started:.0f} s, {time.process_time():.0f} s of CPU")
    summary, predicted = result.summary, result.predict_columns(inputs)
    centres = list(summary["parameters"].values())
    every = [*centres, *summary["model_error_parameters"].values()]
    held = sum(x["q025"] <= value <= x["q975"] for x, value in zip(centres, truth, strict=True))
    print(f"{len(every)} unknowns, {summary['embedding']['nodes']} nodes")
    ess, rhat = min(x["ess"] for x in centres), max(x["rhat"] for x in every)
    print(f"converged: {summary['converged']}, least ESS {ess:.0f}, greatest R-hat {rhat:.4f}")
    print(f"{held} of {len(truth)} intervals hold the truth")
    print(f"model error: {np.mean(predicted['sd_model_error'] / true_sd):.2f} times the true one")
    print(f"left-out coverage: {summary['validation']['y']['coverage']:.0%}")


if __name__ == "__main__":
    main()
