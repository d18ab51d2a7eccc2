"""Scenario files, and the environments that they can name."""

import sys
from pathlib import Path

import pytest

from streamx_backend.plugins import load_plugins
from streamx_core import InputError, Run, RunSpec, load_scenario

SCENARIO = """\
env = "CartPole-v1"
steps = 150_000
recipe = 2024

[regimes.heavy]
physics = { gravity = 2.0 }
observation = { offset = 0.5, gain = [1, 2, 1, 2] }

[[schedule]]
at = 50
command = "switch_regime"
regime = "heavy"
"""


def write_scenario_file(tmp_path, content):
    path = tmp_path / "scenario.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def test_overrides_replace_scenario_fields(tmp_path):
    spec = load_scenario(write_scenario_file(tmp_path, SCENARIO), {"steps": 99})
    run = Run(spec)
    run.advance(51)
    assert (spec.steps, spec.recipe, run.regime) == (99, "2024", "heavy")
    assert run.regimes["heavy"].physics == {"gravity": 2.0}
    assert RunSpec.model_validate_json(spec.model_dump_json()) == spec


@pytest.mark.parametrize(
    "content", ["\ufeff" + SCENARIO, SCENARIO.replace("\n", "\r\n"), SCENARIO.replace("150_000", "1.5e5")]
)
def test_bom_crlf_and_float_notation_are_accepted(tmp_path, content):
    assert load_scenario(write_scenario_file(tmp_path, content)) == load_scenario(
        write_scenario_file(tmp_path, SCENARIO)
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SCENARIO.encode("utf-16"), "must be saved as UTF-8"),
        (SCENARIO.replace("150_000", "150,000"), r"not valid TOML: .*line 2"),
        (SCENARIO.replace("env = ", "env =\xa0"), r"not valid TOML: .*'env =\\xa0"),
        ("", "the scenario file is empty"),
        (SCENARIO.replace("switch_regime", "SWITCH_REGIME"), 'Did you mean "switch_regime"'),
        (SCENARIO.replace("steps", "step"), 'no field "step". Did you mean "steps"'),
        (SCENARIO.replace("150_000", "-5"), "steps: should be greater than or equal to 1, not -5"),
        (SCENARIO.replace("2024", "1999"), "recipe: should be '2024'"),
        (SCENARIO.replace("2.0", "inf"), "regimes.heavy.physics.gravity: should be a finite number"),
        (SCENARIO.replace("offset", "ofset"), 'regimes.heavy.observation: .* no field "ofset"'),
        (SCENARIO.replace("regimes.heavy", "regimes.base"), '"base" is the unchanged environment'),
        (SCENARIO.replace('= "heavy"', '= "hevy"'), r'schedule\[0\].regime: .* Did you mean "heavy"'),
        (SCENARIO + "seed = 3\n", r'schedule\[0\]: this command has no field "seed"'),
        (SCENARIO.replace("CartPole-v1", "cartpole-v1"), 'env: .* Did you mean "CartPole-v1"'),
        (SCENARIO.replace("CartPole-v1", "Hopper-v2"), "env: Hopper-v2 could not be made"),
    ],
)
def test_an_invalid_scenario_error_names_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        Run(load_scenario(write_scenario_file(tmp_path, content)))


def test_a_missing_file_is_reported(tmp_path):
    with pytest.raises(InputError, match=r"none\.toml: No such file"):
        load_scenario(tmp_path / "none.toml")


def test_an_environment_id_never_imports_a_module(tmp_path, monkeypatch):
    (tmp_path / "unimported_module.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match="no registered environment"):
        Run(RunSpec(env="unimported_module:CartPole-v1"))
    assert "unimported_module" not in sys.modules


@pytest.mark.parametrize("path", sorted(Path("examples").glob("*.toml")), ids=str)
def test_the_example_scenarios_are_valid(path):
    plugin = path.with_suffix(".py")
    load_plugins([str(plugin)] if plugin.exists() else [])
    assert Run(load_scenario(path)).pending


def test_a_long_list_of_choices_is_truncated_but_fully_searched():
    regimes = {f"regime {number}": {} for number in range(900)}
    with pytest.raises(InputError, match=r'Did you mean "regime 899"\? Available: base, .{,800}, and 8\d\d more$'):
        Run({"regimes": regimes}).apply({"command": "switch_regime", "regime": "regime899"})
