"""How often does a healthy synthetic study raise a finding, and a sick one its own?"""

import argparse
from collections import Counter

import numpy as np
import synthetic

from calibrant import calibrate

SIMULATORS = {"reactor": synthetic.reactor, "bundle": synthetic.bundle}
# The size of the simulator's error, and the treatment. Only the last is unhealthy.
CASES = {
    "right-none": (0, "none"),
    "right-koh": (0, "koh"),
    "wrong-koh": (1, "koh"),
    "wrong-none": (1, "none"),
}


def findings(simulator, case, seed):
    error, kind = CASES[case]
    study, _ = SIMULATORS[simulator](np.random.default_rng(seed), error)
    # Every other study holds tests out, since the checks differ.
    validation = {"holdout": 0.2} if seed % 2 else {}
    study = study.changed(model_error=kind, validation=validation, sampler={"ess": 400})
    return calibrate(study).summary["findings"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--simulators", nargs="+", default=list(SIMULATORS), choices=SIMULATORS)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--messages", action="store_true", help="print each finding")
    given = parser.parse_args()
    print("| Simulator | Case | Studies with a finding | By code |")
    print("| --- " * 4 + "|")
    for simulator in given.simulators:
        for case in given.cases:
            counts, flagged = Counter(), 0
            for seed in range(given.first_seed, given.first_seed + given.sets):
                found = findings(simulator, case, seed)
                counts.update({each["code"] for each in found})
                flagged += bool(found)
                for each in found if given.messages else ():
                    print(f"  {seed} {each['code']}: {each['message']}", flush=True)
            codes = ", ".join(f"`{code}` {count}" for code, count in counts.most_common())
            print(f"| {simulator} | {case} | {flagged} of {given.sets} | {codes} |", flush=True)


if __name__ == "__main__":
    main()
