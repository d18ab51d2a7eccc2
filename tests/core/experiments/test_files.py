import re
import subprocess
import sys

import pytest

from streamx_core.config.recipes import get_exploration_steps
from streamx_core.config.run_spec import RunSpec
from streamx_core.errors import InputError
from streamx_core.experiments.formulas import escape_template, evaluate, substitute
from streamx_core.experiments.loading import (
    format_experiment_toml,
    load_experiment,
    parse_experiment,
    read_built_in,
    read_built_in_questions,
)
from streamx_core.experiments.plan import Plan
from streamx_core.experiments.runner import check_experiment, run_experiment
from streamx_core.experiments.what_if import repeat_what_if
from tests.core.experiments.small import RESET, SMALL, make_small_experiment


def make_branches(**fields):
    return {"branches": {"keep": {}, "b": fields}}


@pytest.mark.parametrize("name", read_built_in_questions())
@pytest.mark.parametrize("env", [None, "Pendulum-v1", "HalfCheetah-v5"])
def test_built_ins_are_valid_for_other_environments(name, env):
    experiment = load_experiment(name, env=env)
    check_experiment(experiment)
    assert env is None or {arm.trunk.env for arm in Plan(experiment).arms} == {env}


def test_every_built_in_has_a_branch_without_the_shift():
    assert len(read_built_in_questions()) == 12
    assert "route=no shift" in [cell.name for cell in Plan(load_experiment("regime-memory")).cells]
    for name in read_built_in_questions().keys() - {"regime-memory"}:
        plan = Plan(load_experiment(name))
        assert all(any(arm.cell is cell and not arm.shifted for arm in plan.arms) for cell in plan.cells), name


def test_identity_is_independent_of_encoding_and_formatting(tmp_path):
    experiment, file = load_experiment("recurrence"), tmp_path / "recurrence.toml"
    file.write_bytes(read_built_in("recurrence").replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_experiment(str(file)).get_identity() == experiment.get_identity()
    file.write_text(format_experiment_toml(experiment), encoding="utf-8")
    assert load_experiment(file).get_identity() == experiment.get_identity()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the experiment file is empty"),
        ("question = “Why?”".encode(), r"not valid TOML: .*\\u201cWhy"),
        ("horizon = 1".encode("utf-16"), "must be saved as UTF-8"),
        (b"#" * (2**20 + 1), "at most 1,048,576 bytes"),
    ],
    ids=["empty", "curly quotes", "UTF-16", "too large"],
)
def test_an_unreadable_file_is_rejected_with_the_reason(content, message, tmp_path):
    (tmp_path / "mine.toml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_experiment(tmp_path / "mine.toml")


def test_the_most_specific_override_takes_precedence():
    tables = {"Hopper-v5": {"horizon": 7}, "Hopper": {"horizon": 8, "seeds": 8}, "mujoco": {"trunk": {"steps": 9}}}
    data = SMALL | {"trunk": {"steps": 1, "lam": 0.5}, "env": tables}
    hopper = parse_experiment(data, env="Hopper-v5")
    assert (hopper.horizon, hopper.seeds, hopper.trunk) == (7, 8, {"steps": 9, "lam": 0.5, "env": "Hopper-v5"})
    assert parse_experiment(data).horizon == SMALL["horizon"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"horizn": 5}, 'Did you mean "horizon"?'),
        ({"control": "kep"}, 'control: the experiment has no branch "kep"'),
        ({"seeds": 1_001}, "seeds: should be less than or equal to 1000"),
        ({"trunk": {}}, "trunk.steps: this field is required"),
        ({"trunk": {"steps": 10, "lam": 2}}, "trunk.lam: should be less than or equal to 1"),
        ({"trunk": {"steps": 10, "seed": 2}}, "trunk.seed: an experiment runs many seeds"),
        ({"trunk": {"steps": 10, "env": "Nope-v0"}}, "trunk.env: "),
        (
            {"shift": [{"command": "switch_regime", "regime": "heavi"}]},
            'shift[0].regime: this run has no regime "heavi"',
        ),
        (make_branches(commands=[RESET | {"parts": ["actr"]}]), "branches.b.commands[0].parts[0]: should be"),
        (make_branches(commands=[RESET | {"at": 1_500}]), "branches.b.commands[0].at: it counts from the fork"),
        (make_branches(commands=[RESET | {"at": "$dely"}]), 'commands[0].at: the experiment has no variable "dely"'),
        (make_branches(commands=[{"command": "restore", "name": "A"}]), "branches.b.commands[0].name: "),
        (make_branches(commands=[{"command": "pause"}]), "is not allowed in an experiment"),
        (
            make_branches(tune={"k": [1, -1]}, commands=[{"command": "set", "actor_kappa": "$k"}]),
            "actor_kappa: should be",
        ),
        (make_branches(trunk={"env": "Nope-v0"}), "branches.b.trunk.env: "),
        (make_branches(grid={"k": [1, 1]}), "the same value twice"),
        (make_branches(grid={"seed": [1]}), 'the name "seed" is already in use'),
        ({"branches": {"keep": {"tune": {"k": [1]}}, "b": {"tune": {"k": [1, 2]}}}}, "the same budget"),
        ({"branches": {"keep": {}, "keep (no shift)": {}}}, "two branches have the name"),
        ({"grid": {name: list(range(100)) for name in "abcdef"}}, "the limit is 500"),
        ({"grid": {"k": [1, 2]}, "baseline": {"k": 3}}, 'baseline.k: k has no value "3"'),
        ({"measures": {"m": {"signal": "td_eror"}}}, 'measures.m.signal: a run has no signal "td_eror"'),
        ({"measures": {"m": {"signal": "obs_mean[4]"}}}, "obs_mean has no dimension 4"),
        ({"measures": {"m": {"signal": "obs_mean + actor_rank"}}}, "have different dimensions"),
        ({"measures": {"m": {"signal": "min(obs_mean, actor_rank)"}}}, "have different dimensions"),
        ({"measures": {"m": {"signal": "obs_mean + xi"}}}, "mixes signals"),
        ({"measures": {"m": {"window": [0, 1_501]}}}, "measures.m.window: [0, 1501] is not within the run"),
        ({"horizon": "$open(1)"}, 'horizon: a formula has no function "open"'),
        ({"horizon": "$(9 ** 9 ** 9)"}, "horizon: should be a finite number"),
    ],
)
def test_an_invalid_file_is_rejected_before_anything_is_written(changes, message, tmp_path, in_process):
    with pytest.raises(InputError, match=re.escape(message)):
        run_experiment(make_small_experiment(**changes), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_formulas():
    assert evaluate("max(a.b, 2) / 4 + -1", {"a": {"b": 10}}) == 1.5
    assert substitute({"at": ["$(h / 2)", "$x", "h"]}, {"h": 10, "x": ["y"]}, "") == {"at": [5, ["y"], "h"]}
    assert substitute(escape_template(["$5", "$$"]), {}, "") == ["$5", "$$"]


def test_a_branch_without_the_shift_stays_in_the_regime_that_its_trunk_reached():
    cycle = {"command": "cycle_regimes", "regimes": ["heavy", "weak", "noisy"], "every": 500}
    unshifted = Plan(make_small_experiment(trunk={"steps": 2_050, "schedule": [cycle]})).get_arm("keep (no shift)")
    assert [command.regime for _, command in unshifted.get_commands()] == ["weak"]


def test_front_end_modules_import_no_heavy_libraries():
    program = (
        "import sys; from streamx_core.experiments import findings, loading;"
        "from streamx_core.experiments.reporting import figures;"
        "loading.load_experiment('trace-reset'); print({'numba', 'gymnasium', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "set()\n"


def test_exploration_steps_depend_on_the_trunk_budget_and_not_the_horizon():
    plain_spec = RunSpec(agent="stream-q", steps=40_000)
    spec = Plan(make_small_experiment(trunk={"agent": "stream-q", "steps": 40_000})).get_arm("keep").make_scenario(0)
    assert spec.exploration_steps == get_exploration_steps(plain_spec)
    assert (
        repeat_what_if(plain_spec, 500, [RESET | {"parts": ["critic"]}], 100).trunk["exploration_steps"]
        == spec.exploration_steps
    )


def test_values_are_evaluated_in_dependency_order(tmp_path):
    experiment = make_small_experiment(values={"stay": {"long": 900}, "away": "$stay.long"}, horizon="$away")
    (tmp_path / "again.toml").write_text(format_experiment_toml(experiment))
    assert Plan(load_experiment(tmp_path / "again.toml")).arms[0].cell.horizon == 900
    with pytest.raises(InputError, match="values: circular dependency between"):
        make_small_experiment(values={"a": "$b", "b": "$(a + 1)"})


def test_a_series_path_is_relative_to_the_experiment_file(tmp_path):
    (tmp_path / "load.csv").write_text("load\n" + "".join(f"{row % 7}\n" for row in range(300)))
    trunk = {"steps": 100, "series": {"file": "load.csv", "target": "load"}}
    experiment = make_small_experiment(
        trunk=trunk, shift=[], horizon=100, measures={"miss": {"signal": "abs(td_error)"}}
    )
    (tmp_path / "own.toml").write_text(format_experiment_toml(experiment))
    loaded = load_experiment(tmp_path / "own.toml")
    check_experiment(loaded)
    assert Plan(loaded).arms[0].trunk.series.file == str(tmp_path / "load.csv")


def test_a_repeated_what_if_states_its_whole_setting():
    switch = {"command": "switch_regime", "regime": "inverted", "at": 900}
    scenario = RunSpec(lam=0.5, schedule=[switch, RESET | {"at": 5_000}])
    commands = [
        RESET | {"parts": ["actor"], "at": 1_200, "id": "wipe"},
        {"command": "freeze", "parts": ["critic"], "after": "wipe", "delay": 50},
        RESET | {"parts": ["critic"], "after": "switch_regime", "delay": 7, "repeat": True},
    ]
    assert repeat_what_if(scenario, 1_000, commands, 500, control_commands=[RESET]).question == (
        "What if, in stream-ac on CartPole-v1 forked at step 1,000: "
        "reset critic 7 steps after every switch from the fork; reset actor 200 steps after the fork; "
        "freeze critic 250 steps after the fork? Both branches: switch to inverted 100 steps before the fork. "
        "The control: reset actor, critic at the fork. Measured over 500 steps. Settings: lam = 0.5."
    )
    busy = RunSpec(schedule=[switch | {"at": 1}, *(RESET | {"at": at} for at in range(2, 100))])
    experiment = repeat_what_if(busy, 1_000, commands, 500)
    assert "switch to inverted 999 steps before the fork" in experiment.question
    assert "more. The control" in experiment.question
    assert experiment.notes.count("before the fork") == 99
