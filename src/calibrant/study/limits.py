"""The limits on a study that is to be run. Saved results open whatever their size."""

from calibrant.errors import InputError
from calibrant.study.study import Study

# Every draw is scored against every measurement, in memory.
MOST_MEASUREMENTS = 200_000
MOST_PAIRS = 500_000_000  # of an effective draw and a measurement
WIDEST_LOG_SD = 20  # its 95% interval spans 34 decades


def check_limits(study: Study) -> None:
    count, ess = len(study.data.values), study.settings.sampler.ess
    if count > MOST_MEASUREMENTS:
        problem = f"There are {count:,} measurements, and the limit is {MOST_MEASUREMENTS:,}."
        raise InputError(problem, "Average or thin neighbouring rows.", place="data")
    if count * ess > MOST_PAIRS:
        problem = f"With {count:,} measurements, its limit is {MOST_PAIRS // count:,}."
        raise InputError(problem, "Lower it.", place="sampler.ess")
    for name, section in study.settings.parameters.items():
        if section.lognormal and section.lognormal[1] > WIDEST_LOG_SD:
            raise InputError(
                f"The second number is the sd of the natural log; its limit is {WIDEST_LOG_SD}.",
                "For a spread of about 10%, give 0.1.",
                place=f"parameters.{name}.lognormal",
            )
