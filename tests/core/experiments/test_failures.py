"""Seeds that crash or hang, in real worker processes."""

import os

import pyarrow.parquet as pq
import pytest
import tomli_w

from streamx_core.experiments.analysis import analyse
from streamx_core.experiments.folder import ExperimentFolder
from tests.backend.command_line import run_streamx
from tests.core.experiments.small import SMALL

pytestmark = pytest.mark.slow

PLUGIN = """
import ctypes, os, time
import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv

class Faulty(CartPoleEnv):
    seed, step_count = None, 0

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.seed = seed if os.environ["FAULTS"] == "on" else None
        if self.seed == 0:
            os._exit(3)
        return super().reset(seed=seed)

    def step(self, action):
        if self.seed == 2:
            ctypes.string_at(0)
        if self.seed == 3:
            ctypes.PyDLL(None).sleep(900)  # Holds the GIL.
        if self.seed == 4:
            raise ValueError("lost the simulator")
        if self.seed == 5 and self.gravity > 10:
            os.abort()
        if self.seed == 6:
            time.sleep(0.012)  # Slow, but not hung.
        return super().step(action)

from streamx_core import register_env
register_env("Faulty-v0", Faulty, max_episode_steps=20, physics=["gravity"], regimes={"g": {"physics": {"gravity": 2}}})
"""


@pytest.mark.parametrize("backend", ["local", "ray"])
def test_failed_seeds_are_named_and_the_others_finish(tmp_path, backend):
    if backend == "ray":
        pytest.importorskip("ray")
    branches = {"keep": {}, "heavy": {"commands": [{"command": "switch_regime", "regime": "g"}]}, "last": {}}
    fields = {"trunk": {"env": "Faulty-v0", "steps": 400}, "horizon": 30, "shift": [], "branches": branches, "seeds": 7}
    (tmp_path / "faulty.py").write_text(PLUGIN)
    (tmp_path / "file.toml").write_text(tomli_w.dumps(SMALL | fields))
    arguments = ["experiment", "file.toml", "--plugin", "faulty.py", "--backend", backend, "--out", "kappa:3"]
    variables = {"STREAMX_HANG_SECONDS": "3", "FAULTS": "on", "HOME": str(tmp_path), "RAY_ADDRESS": "local"}
    environment = os.environ | variables | {"LOKY_MAX_CPU_COUNT": "2"}

    output = " ".join(run_streamx(*arguments, cwd=tmp_path, env=environment).split())
    for sentence in (
        "7 seeds, of which 5 failed",
        "Seed 0 failed, and counts as the worst value: its process exited with status 3",
        "Seed 2 failed, and counts as the worst value: its process crashed with signal 11",
        "Seed 3 failed, and counts as the worst value: its process hung: no progress for 3 s",
        "Seed 4 failed, and counts as the worst value: the environment failed: ValueError: lost the simulator",
        "Seed 5 failed in heavy, and",
    ):
        assert sentence in output
    directory = ExperimentFolder(tmp_path / "kappa:3")
    progress = directory.progress()
    assert (progress.status, progress.seeds_done, progress.seeds_failed) == ("finished", 7, 5)
    assert [branch.failed for branch in analyse(directory.results()).branches] == [4, 5, 4]
    succeeded = [
        (row["seed"], row["branch"]) for row in pq.read_table(directory.table_file).to_pylist() if not row["error"]
    ]
    assert {seed for seed, _ in succeeded} == {1, 5, 6}
    assert (5, "last") in succeeded

    if backend == "local":
        assert "failed" not in run_streamx(*arguments, cwd=tmp_path, env=environment | {"FAULTS": "off"})
        assert directory.progress().seeds_failed == 0
