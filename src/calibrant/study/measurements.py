"""From a table and what the study says of its columns to tests and measurements."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from calibrant.data.conditions import Column, Conditions, Label, first_seen
from calibrant.data.dataset import Dataset, Series, variation
from calibrant.data.features import is_category
from calibrant.data.noise import Noise
from calibrant.data.outputs import Output
from calibrant.formats.table import Table
from calibrant.numerics.arrays import Floats, Indices, Mask
from calibrant.settings import LARGEST_NUMBER
from calibrant.study.covariance import Stated, noise_links, stated_sds
from calibrant.study.data import DataSection
from calibrant.study.sections import SourceSection


def columns_named(section: SourceSection, tags: Sequence[str]) -> dict[str, str]:
    """Every column of the data that the study uses, with the `Table` method that reads it."""
    data, observed = section.data, {k: v.noise for k, v in section.outputs.items() if v.noise}
    numbers = [*data.profile, *(each for each in data.input_sd.values() if isinstance(each, str))]
    gappy = [*observed, *(noise.column for noise in observed.values() if noise.column)]
    return (
        dict.fromkeys([*filter(None, [data.test]), *tags], "texts")
        | dict.fromkeys(data.inputs, "column")
        | dict.fromkeys([*numbers, *gappy], "numbers")
    )


def used_columns(table: Table, section: SourceSection, tags: Sequence[str]) -> dict[str, Any]:
    """A copy from which the same data set can be read again."""
    return {
        name: table.numbers(name, blanks=True) if kind == "numbers" else getattr(table, kind)(name)
        for name, kind in columns_named(section, tags).items()
    }


def read_tests(table: Table, data: DataSection, tags: Sequence[str]) -> Conditions:
    inputs = {each: table.column(each) for each in data.inputs}
    return read_conditions(table, data, inputs, [np.array(table.texts(tag)) for tag in tags])


def read_dataset(
    name: str, table: Table, section: SourceSection, tags: Sequence[str], stated: Sequence[Stated]
) -> Dataset:
    data = section.data
    texts = {tag: np.array(table.texts(tag)) for tag in tags}
    conditions = read_tests(table, data, tags)
    outputs = tuple(Output(key, each.transform == "log") for key, each in section.outputs.items())
    series = tuple(
        _series(f"{name}.{output.name}" if name else output.name, table, output, noise, stated)
        for output in outputs
        if (noise := section.outputs[output.name].noise)
    )
    input_sd = {key: _input_sd(table, conditions, key, sd) for key, sd in data.input_sd.items()}
    tagged = {tag: _per_test(table, conditions.test, tag, own) for tag, own in texts.items()}
    names = {each.output.name: each.name for each in series}
    links = noise_links(stated, names, {each.output.name: each.rows for each in series})
    dataset = Dataset(name, conditions, outputs, series, input_sd, tagged, tuple(links))
    # A test in which nothing was measured is only a row that waits to be filled in.
    return dataset.only(np.unique(conditions.test[np.concatenate([each.rows for each in series])]))


def read_conditions(
    table: Table, data: DataSection, inputs: Mapping[str, Column], apart: Sequence[Column]
) -> Conditions:
    """`inputs` are the table's columns of those names.

    Without labels, rows with equal inputs are one test unless they differ in a column of `apart`.
    """
    labels: Sequence[Label]
    if data.test:
        texts = table.texts(data.test)
        test, labels = first_seen([np.array(texts)], len(table)), list(dict.fromkeys(texts))
        if all(re.fullmatch("0|[1-9][0-9]{0,14}", text) for text in texts):
            labels = list(map(int, labels))
    else:
        test = first_seen([*inputs.values(), *apart], len(table))
        labels = range(1, test.max() + 2)
    conditions = Conditions(
        tuple(labels),
        {name: _per_test(table, test, name, values) for name, values in inputs.items()},
        test,
        {name: table.numbers(name) for name in data.profile},
    )
    for name in data.forcing:
        rows, point = conditions.points
        values = conditions.profile[name]
        problem = f"Another row has the same test and {data.along}, but another value here."
        _refuse(table, values != values[rows][point], name, problem, "Make them agree.")
    return conditions


def noise_column(table: Table, noise: Noise, wanted: Mask) -> Floats | None:
    """The listed standard deviations, in the rows where `wanted`."""
    if not noise.column:
        return None
    listed = table.numbers(noise.column, blanks=True)
    if not noise.default:
        remedy = "Enter the sd, or give a `default` beside `column`."
        _refuse(table, wanted & np.isnan(listed), noise.column, "The cell is empty.", remedy)
    remedy = "Enter a positive one."
    _refuse(table, wanted & (listed < 0), noise.column, "The sd is negative.", remedy)
    return listed[wanted]


def _series(
    name: str, table: Table, output: Output, noise: Noise, stated: Sequence[Stated]
) -> Series:
    values = table.numbers(output.name, blanks=True)
    measured = ~np.isnan(values)
    if not measured.any():
        remedy = "Fill it in, or give the output `observed = false`."
        raise table.error(None, output.name, "The column is empty.", remedy)
    remedy = "Leave the cell empty, or drop the transform."
    _refuse(
        table, output.log & (values <= 0), output.name, "The log needs a value above 0.", remedy
    )
    problem, remedy = f"It is past the limit of {LARGEST_NUMBER:g}.", "If it marks a gap, clear it."
    _refuse(table, np.abs(values) > LARGEST_NUMBER, output.name, problem, remedy)
    modelled = output.modelled(values[measured])
    listed = noise_column(table, noise, measured)
    if noise.covariance is not None:
        listed = stated_sds(stated, output.name, len(table))[measured]
    sd = noise.modelled_sd(output, values[measured], listed)
    rows = np.flatnonzero(measured)
    return Series(
        name, output, rows, modelled, sd, bool(np.isnan(sd).any()), variation(modelled, sd)
    )


def _input_sd(table: Table, conditions: Conditions, name: str, sd: float | str) -> Floats:
    if is_category(conditions.inputs[name]):
        raise table.error(None, name, "A category has no sd.", "Remove it from `input_sd`.")
    if not isinstance(sd, str):
        return np.full(len(conditions.labels), sd)
    listed = table.numbers(sd)
    _refuse(table, listed < 0, sd, "The sd is negative.", "Enter a positive one, or zero.")
    return _per_test(table, conditions.test, sd, listed)


def _per_test(table: Table, test: Indices, name: str, values: Column) -> Column:
    first = np.unique(test, return_index=True)[1]
    if (differs := values != values[first][test]).any():
        row = int(differs.argmax())
        raise table.error(
            row,
            name,
            f"It differs from {table.place(first[test[row]])}, in the same test.",
            "Give these rows different test labels, or name the column under `along` or `forcing`.",
        )
    return values[first]


def _refuse(table: Table, bad: Mask, name: str, problem: str, remedy: str) -> None:
    if bad.any():
        raise table.error(int(bad.argmax()), name, problem, remedy)
