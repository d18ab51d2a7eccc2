import json
import os
import random
import resource
import signal
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from streamx_core import Run, load_scenario
from streamx_core.store.folder import RunFolder
from streamx_core.store.replay import count_recorded_steps
from tests.assertions import assert_same_steps, run_reference
from tests.backend.command_line import PLUGIN, run_streamx
from tests.servers import STREAMX, TIMEOUT_SECONDS, wait_until

SCENARIO = """
steps = 999
seed = 1

[regimes.heavy]
physics = { gravity = 3.0 }

[[schedule]]
at = 2_000
command = "switch_regime"
regime = "heavy"

[[schedule]]
at = 3_000
command = "pause"
"""


@pytest.fixture(autouse=True)
def scenario(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scenario.toml").write_text(SCENARIO)
    return tmp_path / "scenario.toml"


def export_table():
    run_streamx("export", "run", "table.parquet")
    return pd.read_parquet("table.parquet")


@pytest.mark.slow
def test_train_records_the_scenario_with_its_flags_and_resume_extends_it(scenario):
    output = run_streamx("train", "--hidden", 32, 32, scenario, "--steps", 20_000, "--seed", 7, "--out", "run")
    reference = run_reference(load_scenario(scenario, {"seed": 7}), 25_000)
    assert_same_steps(export_table(), reference, slice(20_000))
    assert "Ignoring the pause at step 3,000" in output
    assert "Finished at step 20,000 of CartPole-v1" in output
    returns = reference["episode_return"][17_920:20_000]
    assert f"Mean return {np.nanmean(returns):,.1f} over the last {np.isfinite(returns).sum()} episodes" in output
    assert json.loads(RunFolder("run").manifest_file.read_text())["spec"]["hidden"] == [32, 32]

    assert "already holds a run" in run_streamx("train", "--out", "run", status=2)
    assert "the run is at step 20,000" in run_streamx("resume", "run", "--steps", 5, status=2)
    assert "Ran 5,000 steps" in run_streamx("resume", "run", "--steps", 25_000)
    assert_same_steps(export_table(), reference)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill -9"])
def test_an_interrupted_train_resumes_to_the_uninterrupted_table(scenario, signal_number):
    # The run is paced slowly from step 400,000 on, so it cannot end before the signal however slow this test is.
    scenario.write_text(f'{SCENARIO}\n[[schedule]]\nat = 400_000\ncommand = "set_pace"\npace = 10')
    command = [*STREAMX, "train", scenario, "--steps", "1000000", "--out", "run"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as training:
        try:
            interrupt_step = random.randrange(1, 400_000)
            wait_until(
                lambda: (
                    RunFolder("run").manifest_file.exists() and count_recorded_steps(RunFolder("run")) >= interrupt_step
                )
            )
        finally:
            training.send_signal(signal_number)
        output, _ = training.communicate(timeout=TIMEOUT_SECONDS)
    if signal_number == signal.SIGINT:
        assert training.returncode == 130
        assert "Continue with: streamx resume run" in output
    step = max(count_recorded_steps(RunFolder("run")), 400_000) + 5
    run_streamx("resume", "run", "--steps", step)
    assert "Finished at step 450,000" in run_streamx("resume", "run", "--steps", 450_000, "--full-speed")
    assert_same_steps(export_table(), run_reference(load_scenario(scenario), 450_000))


@pytest.mark.slow
def test_a_write_error_loses_no_steps():
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5 * 2**20, 5 * 2**20))

    output = run_streamx("train", "--steps", 100_000, "--out", "run", status=1, preexec_fn=limit_file_size)
    assert "error: run could not be written: File too large" in output
    run_streamx("resume", "run")
    assert_same_steps(export_table(), run_reference({}, 100_000))


def test_a_broken_environment_ends_train_with_its_cause():
    output = run_streamx("train", "--env", "Raising-v0", "--plugin", PLUGIN, "--out", "run", status=1)
    assert "error: step 300: the environment failed: RuntimeError: the pole snapped" in output
    assert len(export_table()) == 300
    assert "this run has failed" in run_streamx("resume", "run", "--plugin", PLUGIN, status=2)


@pytest.mark.slow
def test_an_unrepeatable_environment_resumes_and_is_marked_inexact():
    run_streamx("train", "--env", "Unrepeatable-v0", "--plugin", PLUGIN, "--steps", 100, "--out", "run")
    before = export_table()
    assert f"started with --plugin {PLUGIN}" in run_streamx("resume", "run", "--steps", 200, status=2)
    assert "Exact only before step 100" in run_streamx("resume", "run", "--steps", 200, "--plugin", PLUGIN)
    pd.testing.assert_frame_equal(export_table()[:100], before)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --env CartPol-v1 --out run", 'Did you mean "CartPole-v1"'),
        ("train --agent dqn --out run", 'no agent "dqn". Available: stream-ac'),
        ("train --hidden 32 0 --out run", "hidden[1]: should be greater than or equal to 1"),
        ("train --steps 0 --out run", "steps: should be greater than or equal to 1"),
        ("train missing.toml --out run", "missing.toml: No such file"),
        ("train --plugin no_such_plugin --out run", "--plugin no_such_plugin: ModuleNotFoundError"),
        ("train", "Missing option '--out'"),
        ("resume run", "run is not a run: there is no such directory"),
        ("export . table.csv", "is not a run: it has no run.json"),
        ("up --host 0.0.0.0 --no-token", "--allow-host"),
        ("serve --host 0.0.0.0 --no-token", "--allow-host"),
    ],
)
def test_bad_input_gets_a_plain_message_and_leaves_nothing(scenario, arguments, message):
    assert message in run_streamx(*arguments.split(), status=2)
    assert list(scenario.parent.iterdir()) == [scenario]


@pytest.mark.parametrize("command", ["up", "serve"])
def test_a_port_in_use_is_reported(command):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert f"error: port {port} is in use" in run_streamx(command, "--port", port, status=2)


def test_the_command_line_and_the_server_import_no_engine():
    code = (
        "import sys, streamx_backend.cli.app; assert not {'numpy', 'pydantic'} & set(sys.modules);"
        "import streamx_backend.api.server; assert not {'numba', 'gymnasium', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_summary_has_evaluations_and_commands_that_were_not_reached(tmp_path):
    scenario = tmp_path / "scenario.toml"
    scenario.write_text(
        'steps = 500\nschedule = [{ at = 400, command = "evaluate" }, { at = 900, command = "save", name = "late" }]'
    )
    run = Run({})
    run.advance(400)
    output = run_streamx("train", scenario, "--out", tmp_path / "run")
    assert f"Evaluated in base at step 400: mean return {run.evaluate().mean:,.1f}." in output
    assert "Not reached: 1 of its commands, from save as late at step 900." in output


@pytest.mark.slow
def test_a_low_disk_pauses_train_and_loses_nothing():
    output = run_streamx(
        "train", "--steps", 900, "--out", "run", status=1, env=os.environ | {"STREAMX_DISK_FLOOR_MB": "9" * 12}
    )
    assert "MB of the disk is free" in output
    assert "streamx resume run" in output
    run_streamx("resume", "run")
    assert_same_steps(export_table(), run_reference({}, 900))


def test_a_small_mean_return_keeps_its_digits(tmp_path):
    output = run_streamx(
        "train", "--env", "Sparse-v0", "--steps", 32_000, "--plugin", PLUGIN, "--out", tmp_path / "run"
    )
    assert "Mean return 0.04 over" in output


def test_scenario_warns_only_if_the_run_was_continued_inexactly():
    run_streamx("train", "--env", "Unrepeatable-v0", "--plugin", PLUGIN, "--steps", 100, "--out", "run")
    assert run_streamx("scenario", "run", "out.toml") == "Wrote out.toml\n"
    run_streamx("resume", "run", "--steps", 200, "--plugin", PLUGIN)
    assert "warning: the scenario reproduces only the steps before 100," in run_streamx("scenario", "run", "out.toml")
