"""The user's own environment and regimes."""

from pathlib import Path

import gymnasium
import numpy as np
import pyarrow.parquet as pq
import pytest

from streamx_core import InputError, Run, RunFailed, RunSpec, register_env
from streamx_core.envs import catalog, registration
from streamx_core.envs.catalog import describe_env, make_env_context
from tests.backend.command_line import run_streamx

EXAMPLE = Path(__file__).parents[3] / "examples" / "ferry.py"


class Slope(gymnasium.Env):
    """Its observations are its physics, and have CartPole's shape, whose kernels are then shared."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (4,), np.float64)
    action_space = gymnasium.spaces.Discrete(2)
    gravity, calm, colour = 9.8, 0.0, "red"
    wind = np.array([0.1, 0.7])

    def __init__(self):
        self.mass = 3
        self.update_weight()

    def update_weight(self):
        self.weight = self.mass * self.gravity

    def get_observation(self):
        return np.array([self.weight, *self.wind, self.np_random.random()])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.get_observation(), {}

    def step(self, action):
        return self.get_observation(), self.weight * action, False, False, {}


class Reloaded(Slope):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.mass = self.drawn = self.np_random.uniform(1, 2)
        self.update_weight()
        return self.get_observation(), {}


class Burning(Slope):
    def step(self, action):
        self.mass -= 0.01
        return super().step(action)


@pytest.fixture(autouse=True)
def _isolate_registry(monkeypatch):
    registrations = {}
    for module in (catalog, registration):
        monkeypatch.setattr(module, "REGISTRATIONS", registrations)
    before = set(gymnasium.registry)
    yield
    for name in set(gymnasium.registry) - before:
        del gymnasium.registry[name]


def register_slope(env_class=Slope, **options):
    defaults = {"max_episode_steps": 30, "physics": ["mass", "gravity", "wind"], "derive": Slope.update_weight}
    register_env("Slope-v0", env_class, **defaults | options)


def test_physics_multiply_the_base_values_and_revert_exactly():
    register_slope()
    env, other, observation = make_env_context("Slope-v0", 0).env, make_env_context("Slope-v0", 0).env, np.zeros(4)
    env.reset(observation)
    for multipliers, expected in [
        ({"mass": 0.1, "wind": 3}, [3 * 0.1 * 9.8, 0.1 * 3, 0.7 * 3]),
        ({"gravity": 2}, [3 * 19.6, 0.1, 0.7]),
        ({}, [3 * 9.8, 0.1, 0.7]),
    ]:
        env.set_physics(multipliers)
        env.step(np.zeros(1), observation)
        assert observation[:3].tolist() == expected
        other.reset(observation)
        assert observation[:3].tolist() == [3 * 9.8, 0.1, 0.7]
    assert type(env.env.unwrapped.mass) is int


def test_a_reset_that_assigns_a_parameter_does_not_undo_the_regime():
    register_slope(Reloaded)
    env = make_env_context("Slope-v0", 0).env
    env.set_physics({"mass": 2})
    slope = env.env.unwrapped
    for _ in range(3):
        env.reset(np.zeros(4))
        assert (slope.mass, slope.weight) == (2 * slope.drawn, 2 * slope.drawn * 9.8)
    env.set_physics({})
    assert slope.mass == slope.drawn


@pytest.mark.parametrize("env_class", [Slope, Reloaded])
def test_a_snapshot_in_mid_drift_of_a_later_episode_is_exact(env_class):
    register_slope(env_class, regimes={"heavy": {"physics": {"mass": 2.5}}})
    run = Run(RunSpec(env="Slope-v0", schedule=[{"at": 40, "command": "switch_regime", "regime": "heavy", "over": 50}]))
    run.advance(75)
    restored = Run.restore(run.spec, run.snapshot())
    expected, actual = run.advance(60), restored.advance(60)
    assert expected["reward"].max() > 2.4 * 9.8
    np.testing.assert_equal(dict(expected), dict(actual))


@pytest.mark.parametrize("schedule", [[], [{"at": 10, "command": "switch_regime", "regime": "heavy"}]])
def test_a_parameter_that_step_modifies_fails_the_run(schedule):
    register_slope(Burning, regimes={"heavy": {"physics": {"mass": 2}}})
    with pytest.raises(RunFailed, match=r"physics.mass: the environment changes it in its steps"):
        Run(RunSpec(env="Slope-v0", schedule=schedule)).advance(40)


def test_a_hook_that_raises_fails_the_run_and_keeps_its_steps():
    register_slope(derive=lambda env: 1 / env.mass, regimes={"empty": {"physics": {"mass": 0}}})
    run = Run(RunSpec(env="Slope-v0", schedule=[{"at": 10, "command": "switch_regime", "regime": "empty"}]))
    with pytest.raises(RunFailed, match=r"step 10: .*ZeroDivisionError") as failure:
        run.advance(40)
    assert failure.value.block.steps == 10


def test_a_picture_error_is_logged_and_does_not_fail_the_run(caplog):
    register_slope(picture=lambda env: env.nothing)
    run = Run(RunSpec(env="Slope-v0"))
    run.advance(5)
    assert run.render_picture() is None
    assert "no attribute 'nothing'" in caplog.text
    assert run.advance(5).steps == 5


def test_regimes_can_be_added_to_an_existing_environment():
    register_env("CartPole-v1", regimes={"moon": {"physics": {"gravity": 0.17}}})
    info, regimes = describe_env("CartPole-v1")
    assert info.compiled
    assert {"moon", "long_pole", "inverted"} <= regimes.keys()

    gymnasium.register("Slope-v0", Slope)
    register_env("Slope-v0", physics="mass")
    assert describe_env("Slope-v0")[0].physics == ["mass"]

    register_env("Hopper-v5", physics=["frame_skip"])
    assert {"frame_skip", "friction"} <= set(describe_env("Hopper-v5")[0].physics)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"physics": ["mas"]}, 'Slope has no numeric attribute "mas". Did you mean "mass"'),
        ({"physics": ["colour"]}, 'physics.colour: should be a finite number .* not "red"'),
        ({"physics": ["calm"]}, "physics.calm: it is 0"),
        ({"physics": {"mass": 3.0}}, "physics.mass: should be 'any', 'at least 0' or 'above 0'"),
        ({"physics": []}, "derive: it requires at least one attribute in physics"),
        ({"regimes": {"x": {"mass": 2}}}, 'regimes.x: a regime has no field "mass"'),
        ({"regimes": {"x": {"physics": {"weight": 2}}}}, 'regimes.x.physics: Slope-v0 has no parameter "weight"'),
        ({"regimes": {"x": {"physics": {"mass": -1}}}}, "regimes.x.physics.mass: should be at least 0"),
        ({"regimes": {"base": {}}}, '"base" is the unchanged environment'),
        ({"observation_labels": ["a"]}, "each of 4 dimensions, not 1"),
        ({"max_episode_steps": 0}, "max_episode_steps: should be greater than or equal to 1"),
        ({"env_class": None}, "no environment has this id yet"),
        ({"env_class": Slope()}, "give the class, not an instance"),
    ],
)
def test_an_invalid_registration_is_rejected(options, message):
    with pytest.raises(InputError, match=message):  # noqa: PT012
        register_slope(**options)
        describe_env("Slope-v0")


def test_a_plugin_error_names_its_line(tmp_path):
    (tmp_path / "mine.py").write_text("from streamx_core import register_env\nregister_env('Nope-v0')\n")
    output = run_streamx("train", "--plugin", "mine.py", "--out", "run", status=2, cwd=tmp_path)
    assert 'register_env("Nope-v0"): entry_point' in output
    assert "mine.py, line 2" in output


@pytest.mark.slow
def test_the_example_is_identical_when_trained_served_and_forked(tmp_path, start_server):
    run_streamx(
        "train", EXAMPLE.with_suffix(".toml"), "--plugin", EXAMPLE, "--steps", 30_450, "--out", "run", cwd=tmp_path
    )
    run_streamx("export", "run", "run.parquet", cwd=tmp_path)
    trained = pq.read_table(tmp_path / "run.parquet")["reward"].to_numpy()

    server = start_server("--no-demo", "--plugin", EXAMPLE, command="serve")
    assert "Ferry-v0" in server.http.get("/api/envs").json()
    schedule = [{"at": 30_000, "command": "switch_regime", "regime": "ebb"}]
    run_id = server.start_run(env="Ferry-v0", steps=30_450, schedule=schedule)
    detail = server.wait_for_run(run_id, "finished")
    assert {"laden", "ebb", "fog"} <= {regime["name"] for regime in detail["regimes"]}
    np.testing.assert_array_equal(server.export_table(run_id)["reward"], trained)

    same, laden = (
        server.fork_run(run_id, step=30_250, steps=200, commands=commands)["id"]
        for commands in ([], [{"command": "switch_regime", "regime": "laden"}])
    )
    for fork in (same, laden):
        server.wait_for_run(fork, "finished")
    np.testing.assert_array_equal(server.export_table(same)["reward"][-200:], trained[-200:])
    assert (server.export_table(laden)["reward"][-200:] != trained[-200:]).all()
