"""Scores and evidence compare only on the very same measurements."""

from collections import Counter
from collections.abc import Collection, Mapping

from calibrant.errors import InputError
from calibrant.study import Study

DIGITS = ".10g"  # a value that was modelled in logs comes back with round-off


def require_same_measurements(studies: Mapping[str, Study]) -> None:
    """Rows and outputs may come in any order, and a simulator may ignore some inputs."""
    (name, first), *others = studies.items()
    for other_name, other in others:
        pair, shared = f"{name} and {other_name}", _inputs(first) & _inputs(other)
        ours, theirs = _measurements(first, shared), _measurements(other, shared)
        for holder, extra in ((name, ours - theirs), (other_name, theirs - ours)):
            if extra:
                raise InputError(
                    f"The measurements of {pair} differ: only {holder} has {next(iter(extra))}.",
                    "Give them the same data, measured outputs and tests (`data.test` labels "
                    "those): scores on other data do not compare.",
                    other.file,
                    "data",
                )
        if _held_out(first) != _held_out(other):
            remedy = "List the same labels in both, or give them the same share and `seed`."
            problem = f"The held-out tests of {pair} differ."
            raise InputError(problem, remedy, other.file, "validation.holdout")


def _inputs(study: Study) -> set[str]:
    return {
        dataset.qualified(name)
        for dataset in study.data.datasets
        for name in dataset.conditions.columns
    }


def _measurements(study: Study, inputs: Collection[str]) -> Counter[str]:
    data, found = study.data, Counter[str]()
    for name, series in data.series.items():
        dataset = data.dataset_of(name)
        columns = {name: series.output.natural(series.values)} | {
            key: values
            for key, values in sorted(data.columns_of(name).items())
            if dataset.qualified(key) in inputs
        }
        spelt = [
            [f"{key} = {x if isinstance(x, str) else format(x, DIGITS)}" for x in values.tolist()]
            for key, values in columns.items()
        ]
        for test, *cells in zip(data.cell_tests[data.cells[name]], *spelt, strict=True):
            found[f"{', '.join(cells)} in test {data.labels[test]}"] += 1
    return found


def _held_out(study: Study) -> set[str]:
    return {str(study.data.labels[position]) for position in study.holdout}
