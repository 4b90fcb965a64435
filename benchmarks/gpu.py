"""Synthetic studies with a JAX simulator, on JAX's GPU and on the same machine's CPU.

python benchmarks/gpu.py time [CASE ...]    one process at a time
python benchmarks/gpu.py check [CASE ...]   side by side, and the GPU twice to see that it repeats

The exit status is 1 if a check fails. Without a GPU it says so, and runs the CPU alone.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import calibrant
from calibrant.numerics import accelerator
from calibrant.progress import SILENT
from calibrant.samplers import device
from calibrant.workflow.setup import opened

TRUTH, NOISE = {"gain": 1.2, "rate": 0.8, "offset": 0.3}, 0.02
CELLS, STEPS = 128, 500


def decay(u, v, gain, rate, offset):
    return gain * (1 + u) * jnp.exp(-rate * v) + offset * v * v


def slab(u, v, gain, rate, offset):
    """The mean temperature of a slab with a reaction in it, by explicit steps."""

    def step(_, heat):
        padded = jnp.concatenate([u[None], heat, heat[-1:]])
        source = gain * jnp.exp(-rate / (0.3 + v + heat**2)) - offset * heat
        return heat + 0.4 * (padded[2:] - 2 * heat + padded[:-2]) + source / STEPS

    return jax.lax.fori_loop(0, STEPS, step, jnp.zeros(CELLS)).mean()


def study(function, count, method, **tables):
    rng = np.random.default_rng(0)
    u, v = rng.random((2, count))
    with jax.enable_x64():
        y = np.asarray(jax.jit(jax.vmap(partial(function, **TRUTH)))(u, v))
    error = 0 if method == "none" else 0.05 * np.sin(3 * u + 4 * v)
    table = {"u": u, "v": v, "y": rng.normal(y + error, NOISE)}
    return calibrant.Study(
        parameters={k: {"normal": [x + 0.1, 0.3], "nominal": x} for k, x in TRUTH.items()},
        data={"table": table, "inputs": ["u", "v"]},
        outputs={"y": {"noise": NOISE}},
        simulator={"function": function, "calling": "jax"},
        model_error=method,
        **tables,
    )


SMALL = {
    "none": partial(study, decay, 40, "none"),
    "koh": partial(study, decay, 40, "koh"),
    "modular": partial(study, decay, 40, "modular"),
    "embedded": partial(study, decay, 40, {"kind": "embedded", "parameters": ["gain", "rate"]}),
    "hierarchical": partial(study, decay, 40, {"kind": "hierarchical", "parameters": ["gain"]}),
    # 21 unknowns, so NUTS samples it.
    "nuts": partial(study, decay, 40, {"kind": "embedded", "varies_with": ["u", "v"]}),
    "koh250": partial(study, decay, 250, "koh"),
}
LARGE = {
    "koh1000": partial(study, decay, 1000, "koh"),
    "koh2000": partial(study, decay, 2000, "koh"),  # by the approximation for many measurements
    "slab": partial(study, slab, 32, "none", emulator={"kind": "none"}),
}
CASES = SMALL | LARGE


class Stages(calibrant.Progress):
    def __init__(self):
        self.starts = [("Setting up", time.perf_counter())]

    def start(self, stage, *_):
        self.starts.append((stage, time.perf_counter()))

    def seconds(self):
        names, times = zip(*self.starts, strict=True)
        return dict(zip(names, np.diff([*times, time.perf_counter()]).tolist(), strict=True))


def measure(name, checking):
    """In a process of its own, so that it pays for all its compilations."""
    given = CASES[name]()
    with tempfile.TemporaryDirectory() as folder:
        with accelerator.compilations() as compiling:
            stages = Stages()
            result = calibrant.calibrate(given, store=folder, progress=stages)
            seconds = stages.seconds()
        memory = jax.devices()[0].memory_stats() or {}
        new = {"u": [0.3, 0.6], "v": [0.5, 0.4]}
        predicted = result.predict(new)
        figures = {
            "seconds": seconds,
            "compiling": sum(compiling),
            "megabytes": memory.get("peak_pool_bytes", 0) / 2**20,
            "converged": result.summary["converged"],
            "parameters": result.summary["parameters"],
            "predicted": predicted[["mean", "sd"]].to_numpy().T.tolist(),
            "digest": hashlib.sha256(result.samples.to_numpy().tobytes()).hexdigest(),
        }
        if checking:
            result.save(Path(folder, "results"))
            again = calibrant.load(Path(folder, "results"), simulator=CASES[name].args[0])
            np.testing.assert_allclose(again.predict(new)["mean"], predicted["mean"])
            figures["likelihood"] = likelihood_error(given, folder)
    return figures


def likelihood_error(given, folder):
    """The greatest relative gap from NumPy's log likelihood; None if it is never compiled."""
    with opened(given, folder, SILENT) as setup:
        setup.prepare()
        treatment = setup.treatment()
    if not treatment.on_device:
        return None
    target = treatment.target()
    z = np.random.default_rng(0).normal(0, 0.5, (8, target.size))
    with jax.enable_x64():
        values = jax.jit(target.log_likelihood)(z[:1])
    assert (values.dtype, values.device.platform) == (np.float64, "gpu")
    ratios = device.compiled(target).log_likelihood(z) / target.log_likelihood(z)
    return float(np.abs(ratios - 1).max())


def spawn(*arguments, platform="gpu"):
    """What this script prints last with these arguments, or None if it fails."""
    settings = os.environ | ({"JAX_PLATFORMS": "cpu"} if platform == "cpu" else {})
    words = [sys.executable, __file__, *arguments]
    done = subprocess.run(words, env=settings, stdout=subprocess.PIPE, check=False)
    return None if done.returncode else json.loads(done.stdout.splitlines()[-1])


def run(job, name, platform):
    figures = spawn(job, name, "--here", platform=platform)
    if figures is None:
        print(f"{name} on the {platform.upper()}: FAILED", flush=True)
        return None
    stages = ", ".join(f"{k.lower()} {x:.1f}" for k, x in figures["seconds"].items())
    memory = f", {figures['megabytes']:.0f} MB of GPU memory" if platform == "gpu" else ""
    print(
        f"{name} on the {platform.upper()}: {sum(figures['seconds'].values()):.1f} s, "
        f"{figures['compiling']:.1f} s of it compiling{memory} ({stages})",
        flush=True,
    )
    return figures


def agree(name, cpu, gpu, again=None):
    def column(figures, key):
        return np.array([each[key] for each in figures["parameters"].values()])

    errors = np.sqrt(sum(column(x, "sd") ** 2 / column(x, "ess") for x in (cpu, gpu)))
    apart = np.abs((column(gpu, "mean") - column(cpu, "mean")) / errors).max()
    wider = np.abs(column(gpu, "sd") / column(cpu, "sd") - 1).max()
    (mean, sd), (other, _) = np.array(cpu["predicted"]), gpu["predicted"]
    shift, gap = np.abs((other - mean) / sd).max(), gpu.get("likelihood")
    checks = {
        "both converged": cpu["converged"] and gpu["converged"],
        f"means {apart:.1f} standard errors apart": apart < 4,
        f"sds {wider:.1%} apart": wider < 0.15,
        f"predictions {shift:.2f} sds apart": shift < 0.2,
    }
    if gap is not None:
        checks[f"log likelihood within {gap:.0e} of NumPy's"] = gap < 1e-8
    if again:
        checks["the seed repeats"] = again["digest"] == gpu["digest"]
    listed = "; ".join(each if held else f"FAILED: {each}" for each, held in checks.items())
    print(f"{name}: {listed}", flush=True)
    return all(checks.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["time", "check", "device"])
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--here", action="store_true", help="one case, in this process, as JSON")
    options = parser.parse_args()
    job, names = options.job, options.cases or list(CASES if options.job == "time" else SMALL)
    if unknown := set(names) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}")
    if job == "device":
        print(json.dumps(accelerator.present() and jax.devices()[0].device_kind))
        return 0
    if options.here:
        print(json.dumps(measure(names[0], job == "check")))
        return 0
    kind, cores = spawn("device"), os.process_cpu_count()
    print(f"{kind or 'JAX has NO GPU here, so only the CPU is run'}; {cores} cores.", flush=True)
    platforms = ["cpu", *["gpu"] * (0 if not kind else 2 if job == "check" else 1)]
    if job == "check":
        os.environ |= {"PYTHON_CPU_COUNT": "1", "OPENBLAS_NUM_THREADS": "1"}
    with ThreadPoolExecutor(cores if job == "check" else 1) as pool:
        runs = {name: [pool.submit(run, job, name, x) for x in platforms] for name in names}
        outcomes = {name: [each.result() for each in own] for name, own in runs.items()}
    passed = [all(own) and (not kind or agree(name, *own)) for name, own in outcomes.items()]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
