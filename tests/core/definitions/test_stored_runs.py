"""Stored runs and experiments outlive their plugin, and never continue silently with other code."""

import subprocess

import numpy as np
import pandas as pd
import pytest

from streamx_core import InputError, Run, RunSpec, load_run, load_scenario
from streamx_core.config.catalog import allow_missing_plugins
from streamx_core.experiments.folder import ExperimentFolder
from streamx_core.experiments.loading import parse_experiment
from streamx_core.experiments.runner import run_experiment
from streamx_core.protocol.capabilities import CapabilityTracker
from streamx_core.store.export import export_file
from streamx_core.store.folder import RunFolder
from streamx_core.store.recording import Recording
from streamx_core.store.scenario import write_scenario
from streamx_core.store.telemetry import Telemetry
from tests.assertions import assert_same_steps
from tests.servers import STREAMX, TIMEOUT_SECONDS

SCENARIO = {
    "optimizer": "jump-obgd",
    "critic_jump_factor": 0.1,
    "steps": 2_000,
    "signals": {"smooth_ratio": "ema(critic_error_ratio, 20)"},
    "schedule": [{"command": "scale_head", "at": 300, "every": 500}],
}


def record_run(path, scenario, steps=1_000):
    with Recording.create(RunFolder(path), RunSpec(**scenario), ["jump_obgd.py"]) as recording:
        recording.write(recording.run.advance(steps))
    return RunFolder(path)


@pytest.mark.parametrize("grain", [1, 64])
def test_run_is_readable_without_its_plugin_and_continues_with_it(load_plugin, unload_plugins, tmp_path, grain):
    load_plugin("examples/jump_obgd.py")
    record_run(tmp_path / "run", SCENARIO | {"grain": grain})
    expected = Run(SCENARIO).advance(2_000)
    unload_plugins()

    directory = RunFolder(tmp_path / "run")
    assert [event.summary for event in directory.read_events()] == ["scale_head factor = 0.5"] * 2
    export_file(directory, tmp_path / "run.parquet", samples=False)
    columns = pd.read_parquet(tmp_path / "run.parquet")
    assert columns["smooth_ratio" if grain == 1 else "smooth_ratio_mean"].notna().all()
    manifest = directory.manifest
    tracker = CapabilityTracker(manifest.spec, manifest.signals, manifest.definitions)
    capabilities = tracker.update(directory.read_outlook().learner, directory.read_events())
    needed = 'load the optimizer "jump-obgd" from the module jump_obgd and the command "scale_head" from'
    assert needed in capabilities.missing_plugins
    assert capabilities.optimizers[-1].description.startswith("ObGD that takes larger steps")
    write_scenario(directory, tmp_path / "scenario.toml")
    for action in (lambda: Recording.resume(directory), lambda: load_run(directory.path).load_agent(500)):
        with pytest.raises(InputError, match=f"(?s){needed}.*--plugin jump_obgd.py"):
            action()

    load_plugin("examples/jump_obgd.py")
    assert_same_steps(Run(load_scenario(tmp_path / "scenario.toml")).advance(2_000), expected)
    assert load_run(directory.path).load_agent(500).spec.critic_jump_factor == 0.1
    with Recording.resume(directory) as recording:
        assert recording.inexact is None
        recording.write(block := recording.run.advance(1_000))
    np.testing.assert_array_equal(block["smooth_ratio"], expected["smooth_ratio"][1_000:])


def test_plugins_that_a_run_does_not_use_can_come_and_go(load_plugin, unload_plugins, tmp_path):
    load_plugin("examples/jump_obgd.py")
    directory = record_run(tmp_path / "run", {"steps": 3_000})
    unload_plugins()
    for plugin in (None, "valid_plugin.py"):
        if plugin:
            load_plugin(plugin)
        with Recording.resume(RunFolder(directory.path)) as recording:
            assert recording.inexact is None
            recording.write(recording.run.advance(1_000))
    columns = Telemetry(directory).read(0, 3_000)
    assert np.isnan(columns["critic_error_ratio"]).all()
    np.testing.assert_array_equal(columns["td_error"], Run({}).advance(3_000)["td_error"])


EDITABLE = """
from streamx_core import Optimizer, register_optimizer
import step_sizes

@register_optimizer("editable")
class Editable(Optimizer):
    def compute_step_size(self, td_error, trace_l1):
        return step_sizes.compute_step_size(trace_l1)
"""


def run_streamx(directory, command_line):
    arguments = [*STREAMX, *command_line.split(), "--plugin", "editable.py"]
    return subprocess.run(arguments, cwd=directory, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)


@pytest.mark.slow
def test_edit_of_a_helper_module_is_compiled_and_marks_a_resume_as_inexact(tmp_path):
    (tmp_path / "editable.py").write_text(EDITABLE)
    for factor, command_line in (
        ("0.2", "train --optimizer editable --steps 500 --out run"),
        ("0.4", "resume run --steps 900"),
    ):
        (tmp_path / "step_sizes.py").write_text(f"def compute_step_size(norm):\n    return {factor} / norm\n")
        result = run_streamx(tmp_path, command_line)
        assert result.returncode == 0, result.stderr
    directory = RunFolder(tmp_path / "run")
    columns = Telemetry(directory).read(0, 900)
    factors = columns["critic_update_l1"] / np.abs(columns["td_error"])
    np.testing.assert_allclose(factors, [0.2] * 500 + [0.4] * 400, rtol=1e-5)
    assert directory.progress().exact_until == 500
    assert any("the code of the optimizer editable was" in event.summary for event in directory.read_events())


@pytest.mark.slow
def test_check_command_reports_each_check_and_its_exit_status(tmp_path):
    (tmp_path / "editable.py").write_text(EDITABLE)
    for body, status, expected in (
        ("0.2 / norm", 0, "All 4 checks passed."),
        ("norm.real.x", 1, "step_sizes.py, line 2"),
    ):
        (tmp_path / "step_sizes.py").write_text(f"def compute_step_size(norm):\n    return {body}\n")
        result = run_streamx(tmp_path, "check")
        assert (result.returncode, "Traceback" in result.stderr) == (status, False)
        assert expected in result.stdout


EXPERIMENT = {
    "name": "jump",
    "question": "Does it help?",
    "seeds": 3,
    "horizon": 1_000,
    "control": "obgd",
    "trunk": {"steps": 1_000, "signals": {"size": "abs(td_error)"}},
    "shift": [{"command": "switch_regime", "regime": "big_rewards"}],
    "branches": {
        "obgd": {},
        "jump": {"commands": [{"command": "set", "optimizer": "jump-obgd", "critic_jump_factor": 0.1}]},
        "scaled": {"commands": [{"command": "scale_head", "factor": 0.1}]},
    },
    "measures": {"size": {"signal": "size", "better": "lower"}, "ratio": {"signal": "critic_error_ratio"}},
}


@pytest.mark.slow
def test_experiment_gets_the_callers_definitions_and_opens_without_them(load_plugin, unload_plugins, tmp_path):
    with pytest.raises(InputError, match=r"has no (signal|optimizer)"):
        parse_experiment(EXPERIMENT)
    load_plugin("examples/jump_obgd.py")
    run_experiment(parse_experiment(EXPERIMENT), tmp_path)
    unload_plugins()
    directory = ExperimentFolder(tmp_path)
    assert len(directory.results().seeds) == 3
    scenario = directory.scenario(0, "jump")
    assert scenario.schedule[-1].critic_jump_factor == 0.1
    assert "optimizer jump-obgd" in directory.read_manifest().provenance
    table = pd.read_parquet(directory.table_file)
    assert table[table.seed == 0].drop_duplicates("branch").shape[0] >= 3
    with allow_missing_plugins():
        experiment = parse_experiment(EXPERIMENT | {"measures": {"size": {"signal": "size"}}})
    with pytest.raises(InputError, match='no optimizer "jump-obgd"'):
        run_experiment(experiment, tmp_path / "other")
