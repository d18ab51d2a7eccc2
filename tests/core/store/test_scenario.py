"""A run's scenario either reproduces it or is reported as unavailable."""

import json
import pickle
import tomllib
from dataclasses import replace

import pytest

import tests.core.networks.torch_modules  # noqa: F401
from streamx_core import NotRestorable, Run, RunSpec
from streamx_core.config.catalog import BUILT_IN_CATALOG
from streamx_core.config.commands import Extend, Stop, SwitchRegime
from streamx_core.store.recording import Recording
from streamx_core.store.scenario import format_run_scenario
from streamx_core.store.telemetry import Telemetry
from tests.assertions import assert_same_steps

SCENARIOS = {
    name: {
        "agent": name,
        "env": "Pendulum-v1" if algorithm.actions == "continuous" else "CartPole-v1",
        "hidden": (32, 32),
    }
    for name, algorithm in BUILT_IN_CATALOG.agents.items()
} | {
    name: pytest.param(scenario, marks=pytest.mark.slow)
    for name, scenario in {
        "torch": {"agent": "stream-q", "critic_network": "own"},
        "minatar": {"agent": "stream-q", "env": "MinAtar/Breakout-v1"},
        "atari": {"agent": "stream-sarsa", "env": "ALE/Pong-v5"},
        "dm_control": {"env": "dm_control/pendulum-swingup-v0", "hidden": (32, 32)},
    }.items()
}


@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=SCENARIOS)
def test_a_run_whose_budget_changed_is_reproduced(run_directory, scenario):
    with Recording.create(run_directory, RunSpec(steps=1_000, **scenario)) as recording:
        for command in (SwitchRegime(regime="noisy"), Extend(steps=500), Stop()):
            recording.write(recording.run.advance(25))
            recording.apply(command)
        in_memory = recording.run.scenario()
    for spec in (in_memory, tomllib.loads(format_run_scenario(run_directory))):
        assert_same_steps(Run(spec).advance(75), Telemetry(run_directory).read(0, 75))


@pytest.mark.parametrize("edit", ["array", "record", "spec"])
def test_a_run_restored_from_an_edited_snapshot_has_no_scenario(edit):
    run = Run({})
    run.advance(100)
    spec, snapshot = run.spec, run.snapshot()
    assert Run.restore(spec.model_copy(update={"name": "copy", "steps": 7}), snapshot).scenario().steps == 100
    assert pickle.loads(pickle.dumps(run)).scenario() == run.scenario()
    if edit == "array":
        snapshot.arrays["critic.0.weight"] *= 2
    elif edit == "record":
        record = json.loads(snapshot.record)
        record["settings"]["frozen"] = ["actor"]
        snapshot = replace(snapshot, record=json.dumps(record, separators=(",", ":")))
    else:
        spec = spec.model_copy(update={"seed": 1})
    restored = Run.restore(spec, snapshot)
    restored.advance(10)
    for descendant in (restored, restored.fork(), Run.restore(spec, restored.snapshot())):
        with pytest.raises(NotRestorable, match="restored at step 100 from an edited snapshot"):
            descendant.scenario()
