import pytest
from studies import line, line_data, line_study, write_line_study

from calibrant import InputError, Study


def test_other_keys_stay_where_changed_would_drop_them():
    study = line_study(sampler={"ess": 300, "max_draws": 9000})
    assert study.updated(sampler={"ess": 50}).settings.sampler.max_draws == 9000
    assert study.changed(sampler={"ess": 50}).settings.sampler.max_draws is None
    assert study.updated(sampler={"max_draws": None}).settings.sampler.max_draws is None
    assert study.settings.sampler.ess == 300


def test_an_output_keeps_its_transform_and_a_noise_is_replaced_whole():
    outputs = {"y": {"noise": {"relative": 0.1, "floor": 1}, "transform": "log"}}
    study = line_study({"x": [1, 2], "y": [3, 4]}, outputs=outputs)
    output = study.updated(outputs={"y": {"noise": {"relative": 0.2}}}).settings.outputs["y"]
    assert (output.transform, output.noise.relative) == ("log", 0.2)
    assert not output.noise.floor


def test_another_form_of_prior_starts_afresh():
    study = line_study().updated(parameters={"a": {"nominal": 0.5}})
    assert study.updated(parameters={"a": {"normal": [0, 3]}}).parameters.nominal[0] == 0.5
    assert study.updated(parameters={"a": {"uniform": [2, 4]}}).parameters.nominal[0] == 3
    fixed = study.updated(parameters={"a": {"value": 2}}).parameters
    assert (fixed.names, fixed.fixed) == (("b",), {"a": 2})


def test_a_table_and_a_file_replace_each_other(tmp_path):
    study = Study.from_file(write_line_study(tmp_path)).updated(data={"table": line_data(5)})
    assert (len(study.data.values), study.settings.data.inputs) == (5, ("x",))
    assert len(study.updated(data={"file": "data.csv"}).data.values) == 12


def test_another_kind_starts_afresh():
    study = line_study(model_error={"kind": "embedded", "parameters": ["a"]})
    assert study.updated(model_error={"kind": "embedded", "order": 2}).method.parameters == ("a",)
    assert study.updated(model_error={"kind": "koh"}).method.kind == "koh"
    assert study.updated(model_error="none").method.kind == "none"
    assert study.updated(simulator={"function": max}).settings.simulator.calling == "numpy"
    assert study.updated(simulator={"runs": "runs.csv"}).source().simulator is None


def test_shorthands_and_defaults_are_kept():
    outputs = {"y": {"noise": 1}, "z": {"observed": False}}
    study = line_study(simulator=line, emulator="pc", model_error=None, outputs=outputs).updated(
        simulator={"calling": "numpy"}, emulator={"order": 2}, model_error={"parameters": ["b"]}
    )
    assert study.settings.simulator.function is line
    assert (study.settings.emulator.kind, study.method.kind) == ("pc", "embedded")


def test_a_data_set_is_updated_as_a_study_is():
    own = {"data": {"table": line_data(), "inputs": ["x"]}, "outputs": {"y": {"noise": 1}}}
    datasets = dict.fromkeys(("p", "q"), own | {"simulator": line})
    study = line_study(data=None, outputs=None, simulator=None, datasets=datasets)
    study = study.changed(datasets=study.settings.datasets)  # as screening leaves it
    fewer = study.updated(datasets={"q": {"data": {"where": {"x": {"max": 1}}}}})
    assert [len(each) for each in fewer.data.series.values()] == [12, 6]


def test_a_slip_is_named():
    with pytest.raises(InputError, match=r"sampler\.es: Unknown key\. Did you mean 'ess'"):
        line_study().updated(sampler={"es": 5})
