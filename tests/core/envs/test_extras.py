"""MinAtar, the DeepMind Control Suite and Atari."""

import subprocess
import sys

import gymnasium
import numpy as np
import pytest

from streamx_core import InputError, NotRestorable, extras
from streamx_core.envs.catalog import make_env_context
from streamx_core.envs.families import FAMILIES


@pytest.fixture(scope="module", autouse=True)
def _skip_without_extras():
    for family in FAMILIES:
        for module in family.modules:
            if not extras.is_installed(module):
                pytest.skip(f"the {family.extra} extra is not installed")


def take_random_steps(context, steps, seed):
    """Return each step's outcome and observation under random actions."""
    task, rng, observation, record = (
        context.task,
        np.random.default_rng(seed),
        np.zeros(context.task.observation_size),
        [],
    )
    for _ in range(steps):
        action = (
            rng.integers(task.discrete_action_count, size=1).astype(float)
            if task.discrete_action_count
            else rng.uniform(task.low, task.high)
        )
        outcome = context.env.step(action, observation)
        record.append((*outcome, observation.tobytes()))
        if any(outcome[1:]):
            context.env.reset(observation)
    return record


def make_and_reset(env_id, seed=3):
    context = make_env_context(env_id, seed)
    context.env.reset(np.zeros(context.task.observation_size))
    return context


@pytest.mark.parametrize(
    ("env_id", "shape", "regime", "steps"),
    [
        ("MinAtar/Breakout-v1", (4, 10, 10), "sticky", 203),
        ("MinAtar/Seaquest-v0", (10, 10, 10), "sticky", 300),
        ("dm_control/cheetah-run-v0", (17,), "heavy", 550),
        ("dm_control/finger-spin-v0", (9,), "damped", 550),
        ("dm_control/lqr-lqr_2_1-v0", (4,), "heavy", 20),
        ("ALE/Breakout-v5", (4, 84, 84), "sticky", 230),
        ("ALE/Pong-v5", (4, 84, 84), "sticky", 130),
    ],
)
def test_a_restored_environment_continues_bit_for_bit(env_id, shape, regime, steps):
    context = make_and_reset(env_id)
    assert context.task.observation_space.shape == shape
    assert len(context.get_info().observation_labels) == np.prod(shape)
    regimes = context.get_ready_made_regimes()
    for name in regimes:
        context.validate_regime(regimes[name], name)
    take_random_steps(context, 10, seed=0)
    context.env.reset(np.zeros(context.task.observation_size))
    take_random_steps(context, steps, seed=1)
    context.env.set_physics(regimes[regime].physics)
    take_random_steps(context, steps, seed=2)

    restored, unchanged = make_env_context(env_id, 3), make_env_context(env_id, 3)
    for copy in (restored, unchanged):
        copy.env.load_state(context.env.get_state("env"), "env")
    unchanged.env.set_physics({})
    expected = take_random_steps(context, steps, seed=3)
    assert take_random_steps(restored, steps, seed=3) == expected
    assert take_random_steps(unchanged, steps, seed=3) != expected
    assert context.env.render_picture() == restored.env.render_picture()


def test_an_atari_snapshot_that_does_not_replay_is_rejected():
    context = make_and_reset("ALE/Pong-v5")
    take_random_steps(context, 40, seed=0)
    state = context.env.get_state("env")
    state["env.actions"][:] = 0
    with pytest.raises(NotRestorable):
        make_env_context("ALE/Pong-v5", 3).env.load_state(state, "env")


def test_an_atari_game_that_the_emulator_cannot_copy_gives_no_snapshot():
    with pytest.raises(NotRestorable, match="cannot save all"):
        make_and_reset("ALE/MiniatureGolf-v5").env.get_state("env")


def test_an_atari_game_without_a_no_op_starts_without_any():
    assert len(take_random_steps(make_and_reset("ALE/Backgammon-v5"), 3, seed=0)) == 3


def test_a_fixed_view_contains_the_body():
    for env_id in ("dm_control/point_mass-easy-v0", "dm_control/pendulum-swingup-v0"):
        picture = make_and_reset(env_id).env.render_picture()
        points = np.array([point for stroke in picture.strokes for point in stroke.points])
        assert (points >= picture.view[:2]).all()
        assert (points <= picture.view[2:]).all()


def test_minatar_matches_the_library_with_channels_first():
    context = make_and_reset("MinAtar/Breakout-v1")
    from minatar import Environment

    game = Environment("breakout")
    game.random = game.env.random = np.random.RandomState(np.random.PCG64(3))
    game.reset()
    observation, terminated = np.zeros(400), False
    while not terminated:
        reward, terminated = game.act(game.minimal_action_set()[2])
        assert context.env.step(np.array([2.0]), observation) == (reward, terminated, False)
        np.testing.assert_array_equal(observation.reshape(4, 10, 10), np.moveaxis(game.state(), 2, 0))
    (paddle,) = (stroke for stroke in context.env.render_picture().strokes if stroke.role == "body")
    assert paddle.points == [(game.env.pos, 0)]


def test_a_control_task_matches_the_suite_and_is_truncated_at_its_time_limit():
    context = make_and_reset("dm_control/cheetah-run-v0")
    from dm_control import suite

    reference = suite.load("cheetah", "run", task_kwargs={"random": np.random.RandomState(np.random.PCG64(3))})
    reference.reset()
    assert context.task.time_limit == 1_000
    rng, observation = np.random.default_rng(0), np.zeros(17)
    for step in range(1, 1_001):
        if step == 500:
            context.env.set_physics({"mass": 3, "friction": 0.1})
            context.env.set_physics({})
        action = rng.uniform(-1, 1, 6)
        expected = reference.step(action)
        assert context.env.step(action, observation) == (expected.reward, False, step == 1_000)
        assert observation.tolist() == [*expected.observation["position"], *expected.observation["velocity"]]


def test_a_regime_persists_when_reset_rewrites_the_model():
    context = make_and_reset("dm_control/finger-spin-v0")
    context.env.set_physics({"damping": 3})
    context.env.reset(np.zeros(9))
    assert context.env.env.model.joint("hinge").damping == pytest.approx(3 * 0.03)


def test_the_listed_ids_are_those_that_the_libraries_register():
    listed = {family.namespace: set(family.list_ids()) for family in FAMILIES}
    for env_id in ("MinAtar/Breakout-v1", "dm_control/cheetah-run-v0", "ALE/Pong-v5"):
        make_env_context(env_id, 0).env.close()
    registered = {space: {name for name in gymnasium.registry if name.startswith(f"{space}/")} for space in listed}
    assert listed["MinAtar"] == registered["MinAtar"]
    assert listed["ALE"] == registered["ALE"]
    assert "dm_control/walker-walk-v0" in listed["dm_control"] < registered["dm_control"]


def test_listing_imports_none_of_the_libraries():
    program = """
import sys
from streamx_core import Run
from streamx_core.envs.catalog import list_env_ids
Run({})
assert {"MinAtar/Breakout-v1", "dm_control/cheetah-run-v0", "ALE/Pong-v5"} < set(list_env_ids(with_extras=True))
assert not {"minatar", "shimmy", "dm_control", "ale_py", "cv2", "mujoco"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("env_id", "module", "extra"),
    [
        ("MinAtar/Breakout-v1", "minatar", "minatar"),
        ("dm_control/cheetah-run-v0", "shimmy", "dmc"),
        ("ALE/Pong-v5", "cv2", "atari"),
        ("Hopper-v5", "mujoco", "mujoco"),
    ],
)
def test_a_missing_extra_gives_its_install_command(monkeypatch, env_id, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    if "/" in env_id:
        monkeypatch.delitem(gymnasium.registry, env_id, raising=False)
    with pytest.raises(InputError, match=rf'{module} is not installed. .* pip install -e ".+\[{extra}\]"') as caught:
        make_env_context(env_id, 0)
    assert str(caught.value).endswith("pip install --no-deps dm-control") == (extra == "dmc")


@pytest.mark.parametrize("typed", ["ALE/pong-v5", "ale/Pong-v5", "ALE/Pong"])
def test_a_mistyped_id_gets_a_suggestion(typed):
    with pytest.raises(InputError, match='Did you mean "ALE/Pong-v5"'):
        make_env_context(typed, 0)


@pytest.mark.parametrize(
    "env_id", ["MinAtar/Seaquest-v0", "dm_control/cartpole-swingup-v0", "ALE/Pong-v5", "Hopper-v5"]
)
def test_reseed_changes_the_future_and_is_restored_exactly(env_id):
    original, reseeded, copy = make_and_reset(env_id), make_and_reset(env_id), make_env_context(env_id, 3)
    take_random_steps(original, 20, seed=0)
    take_random_steps(reseeded, 20, seed=0)
    reseeded.env.reseed(7)
    copy.env.load_state(reseeded.env.get_state())
    futures = []
    for context in (original, reseeded, copy):
        context.env.reset(np.zeros(context.task.observation_size))
        futures.append(take_random_steps(context, 100, seed=1))
    assert futures[0] != futures[1] == futures[2]
