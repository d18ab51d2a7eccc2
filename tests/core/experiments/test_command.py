"""The `streamx experiment` command, with real worker processes."""

import inspect
import os
import pkgutil
import signal
import subprocess

import psutil
import pyarrow.parquet as pq
import pytest
import tomli_w

from streamx_core.experiments.execution.executors import RAY_API_SERVER_HOOK, RAY_CLUSTER_FLAG
from streamx_core.experiments.folder import ExperimentFolder
from streamx_core.experiments.loading import read_built_in
from tests.backend.command_line import run_streamx
from tests.core.experiments.small import SMALL
from tests.servers import STREAMX, is_alive, wait_until

# This maps to the compiled CartPole, so no new kernel is needed.
PLUGIN = """
import gymnasium
gymnasium.register("Mine-v0", "gymnasium.envs.classic_control.cartpole:CartPoleEnv", max_episode_steps=300)
"""
ARGUMENTS = ["experiment", "file.toml", "--env", "Mine-v0", "--plugin", "./mine.py", "--out"]


def test_built_ins_are_listed_and_shown():
    assert "trace-reset" in run_streamx("experiment", "--list")
    assert run_streamx("experiment", "obs-stats", "--show") == read_built_in("obs-stats")
    assert 'Did you mean "trace-reset"?' in run_streamx("experiment", "trace-rest", "--out", "x", status=2)


def test_the_patched_parts_of_ray_exist_and_are_used():
    pytest.importorskip("ray")
    assert pkgutil.resolve_name(RAY_CLUSTER_FLAG) in (True, False)
    assert "ENABLE_RAY_CLUSTER" in inspect.getsource(pkgutil.resolve_name("ray._private.services"))
    assert callable(pkgutil.resolve_name(RAY_API_SERVER_HOOK))
    assert "self.start_api_server(" in inspect.getsource(pkgutil.resolve_name("ray._private.node.Node"))
    constants = inspect.getsource(pkgutil.resolve_name("ray._private.ray_constants"))
    assert "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER" in constants


@pytest.fixture
def options(tmp_path):
    """Write the experiment and its plugin, and return the subprocess options that run it."""
    (tmp_path / "mine.py").write_text(PLUGIN)
    (tmp_path / "file.toml").write_text(tomli_w.dumps(SMALL | {"horizon": 30_000, "seeds": 12}))
    # Ray stores a token in the home directory. Tests must not join a cluster that the user has configured.
    variables = {"LOKY_MAX_CPU_COUNT": "2", "HOME": str(tmp_path), "RAY_ADDRESS": "local"}
    return {"cwd": tmp_path, "env": os.environ | variables}


def assert_same_outputs(directory, expected_directory):
    assert pq.read_table(directory.table_file).equals(pq.read_table(expected_directory.table_file))
    assert directory.report_file.read_bytes() == expected_directory.report_file.read_bytes()


def test_a_killed_experiment_resumes_to_the_uninterrupted_results(tmp_path, options):
    directory = ExperimentFolder(tmp_path / "killed")
    with subprocess.Popen([*STREAMX, *ARGUMENTS, "killed"], stderr=subprocess.DEVNULL, **options) as process:
        wait_until(lambda: any(directory.seeds_dir.glob("0*")) or process.poll() is not None)
        workers = psutil.Process(process.pid).children()
        process.send_signal(signal.SIGKILL)
    assert workers
    wait_until(lambda: not any(map(is_alive, workers)))
    assert directory.progress().status == "interrupted"
    modification_times = {path: path.stat().st_mtime_ns for path in directory.seeds_dir.glob("0*")}
    assert 0 < len(modification_times) < 12

    assert "compared with no shift" in run_streamx(*ARGUMENTS, "killed", **options)
    assert modification_times == {path: path.stat().st_mtime_ns for path in modification_times}
    assert directory.progress().status == "finished"

    run_streamx(*ARGUMENTS, "uninterrupted", **options)
    assert_same_outputs(directory, ExperimentFolder(tmp_path / "uninterrupted"))


def test_ray_gives_the_same_results_as_local_workers(tmp_path, options):
    pytest.importorskip("ray")
    for backend in ("local", "ray"):
        run_streamx(*ARGUMENTS, backend, "--backend", backend, **options)
    assert_same_outputs(ExperimentFolder(tmp_path / "ray"), ExperimentFolder(tmp_path / "local"))
