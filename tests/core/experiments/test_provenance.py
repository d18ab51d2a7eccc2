"""Seeds from different code or data are never pooled."""

import json
import os
import subprocess
import sys

import pytest
import tomli_w

from streamx_core import InputError, Run
from streamx_core.experiments.folder import ExperimentFolder
from streamx_core.experiments.runner import run_experiment
from tests.backend.command_line import run_streamx
from tests.core.experiments.small import SMALL, make_small_experiment

PLUGIN = """
import json, pathlib
import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv
import gravity_source

MODEL = "robot.xml"
MASS = json.loads(pathlib.Path(__file__).with_name("mass.json").read_text())

class Mine(CartPoleEnv):
    def step(self, action):
        import late_source
        self.gravity, self.masspole, self.length = gravity_source.VALUE, MASS, late_source.VALUE
        return super().step(action)

gymnasium.register("Mine-v0", Mine, max_episode_steps=20)
"""
SCRIPT = """
import sys
from gymnasium.envs.classic_control import CartPoleEnv
from streamx_core import register_env
from streamx_core.experiments.loading import load_experiment
from streamx_core.experiments.runner import run_experiment

GRAVITY = float(sys.argv[1])

class Mine(CartPoleEnv):
    def step(self, action):
        self.gravity = GRAVITY if action in {0, 1, "unordered", "strings"} else 0
        return super().step(action)

register_env("Mine-v0", lambda: Mine(), max_episode_steps=20)
print(run_experiment(load_experiment("file.toml", seeds=int(sys.argv[2])), "out").seeds)
"""
NETWORK_SCRIPT = """
import sys, torch
from streamx_core import register_network
from streamx_core.experiments.loading import load_experiment
from streamx_core.experiments.runner import run_experiment

GAIN = torch.tensor(float(sys.argv[1]))

class Scaled(torch.nn.Linear):
    def forward(self, inputs):
        with open("calls.log", "a") as log:
            log.write(".")
        return GAIN * super().forward(inputs)

register_network("mine", lambda shape, outputs: Scaled(shape[0], outputs))
print(run_experiment(load_experiment("file.toml", seeds=int(sys.argv[2])), "out").seeds)
"""


def run_script(options, *arguments):
    return subprocess.run([sys.executable, "script.py", *arguments], capture_output=True, text=True, **options)


@pytest.fixture
def options(tmp_path):
    (tmp_path / "file.toml").write_text(
        tomli_w.dumps(SMALL | {"trunk": {"env": "Mine-v0", "steps": 50}, "horizon": 50})
    )
    return {"cwd": tmp_path, "env": os.environ | {"LOKY_MAX_CPU_COUNT": "1", "PYTHONDONTWRITEBYTECODE": "1"}}


@pytest.mark.slow
def test_each_changed_part_of_a_plugin_or_of_the_package_is_named(tmp_path, options):
    files = {"mine.py": PLUGIN, "gravity_source.py": "VALUE = 9", "late_source.py": "VALUE = 1", "mass.json": "1"}
    files["robot.xml"] = "<mujoco/>"
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    arguments = ["experiment", "file.toml", "--plugin", "mine.py", "--out", "out", "--seeds"]
    run_streamx(*arguments, "1", **options)
    directory = ExperimentFolder(tmp_path / "out")
    manifest, report = directory.manifest_file.read_text(), directory.report_file.read_bytes()

    for name, text in files.items():
        (tmp_path / name).write_text(text + ("#" if name == "mine.py" else "0"))
    older = json.loads(manifest)
    older["provenance"] |= {"numba version": "0.1", "streamx_core/runtime/run.py": "0" * 64}
    directory.manifest_file.write_text(json.dumps(older))
    message = run_streamx(*arguments, "2", status=2, **options)
    for component in ("module mine", "module gravity_source", "module late_source", "file mass.json"):
        assert component in message
    assert "model robot.xml of mine" in message
    assert "numba version (was 0.1, is " in message
    assert "streamx_core/runtime/run.py" in message
    assert directory.report_file.read_bytes() == report

    for name, text in files.items():
        (tmp_path / name).write_text(text)
    directory.manifest_file.write_text(manifest)
    assert "2 seeds" in run_streamx(*arguments, "2", **options)


@pytest.mark.slow
def test_an_environment_registered_in_a_script_reaches_the_workers_and_is_recorded(tmp_path, options):
    (tmp_path / "script.py").write_text(SCRIPT)
    assert run_script(options, "9", "1").stdout == "[0]\n"
    assert "Changed: environment Mine-v0" in run_script(options, "20", "2").stderr
    (tmp_path / "script.py").write_text("# The lines move.\n" + SCRIPT)
    assert run_script(options, "9", "2").stdout == "[0, 1]\n"


@pytest.mark.slow
def test_a_network_registered_in_a_script_is_recorded(tmp_path, options):
    pytest.importorskip("torch")
    trunk = {"steps": 20, "actor_network": "mine"}
    (tmp_path / "file.toml").write_text(tomli_w.dumps(SMALL | {"trunk": trunk, "horizon": 20}))
    (tmp_path / "script.py").write_text(NETWORK_SCRIPT)
    assert run_script(options, "1", "1").stdout == "[0]\n"
    assert "Changed: network mine." in run_script(options, "2", "2").stderr
    assert run_script(options, "1", "2").stdout == "[0, 1]\n"
    assert "torch version" in ExperimentFolder(tmp_path / "out").read_manifest().provenance


@pytest.mark.slow
def test_a_series_is_copied_and_a_change_to_it_is_rejected(tmp_path, in_process):
    source, directory = tmp_path / "load.csv", ExperimentFolder(tmp_path / "out")
    text = "load\n" + "".join(f"{row % 7}\n" for row in range(300))

    def run(seeds, horizon=200):
        trunk = {"steps": 100, "series": {"file": str(source), "target": "load"}}
        return run_experiment(
            make_small_experiment(trunk=trunk, shift=[], horizon=horizon, seeds=seeds, branches={"keep": {}}),
            directory.path,
        )

    source.write_text(text)
    with pytest.raises(InputError, match="horizon: it ends at step 301, and the series has 300 rows"):
        run(1, horizon=201)
    assert run(1).measures[0].name == "reward per step"
    source.write_text(text + "5\n")
    with pytest.raises(InputError, match=f"Changed: data file {source}"):
        run(2)
    source.unlink()
    assert run(2).seeds == [0, 1]
    directory = ExperimentFolder(directory.path.rename(tmp_path / "moved"))
    assert (directory.path / "data.csv").read_text() == text
    assert Run(directory.scenario(1, "keep")).advance(7)["reward"].tolist() == [1, 2, 3, 4, 5, 6, 0]
