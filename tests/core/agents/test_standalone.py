"""`StreamAC` in the user's own loop."""

import copy
import pickle

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.spaces import Box, Discrete

from streamx_core import InputError, Run, RunSpec, StreamAC
from streamx_core.config.signals import SIGNALS
from tests.core.agents.standalone_loop import assert_same_state, train_standalone

OBSERVATION_SPACE = spaces.Box(-1, 1, (4,))


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Hopper-v5"])
def test_standalone_agent_matches_a_run(env_id):
    # On Hopper this also shows that the environment gets the clipped action and the learner the unclipped one.
    standalone, block = train_standalone(env_id, 1_500, seed=3), Run(RunSpec(env=env_id, seed=3)).advance(1_500)
    for name in SIGNALS:
        np.testing.assert_array_equal(standalone[name], block[name], err_msg=name)


@pytest.fixture
def agent():
    agent = StreamAC(OBSERVATION_SPACE, spaces.Discrete(2), time_limit=500)
    agent.begin([0.1, 0.2, 0.3, 0.4])
    agent.learn(agent.act(), 1.0, [0.4, 0.1, 0.0, 0.2], False, False)
    return agent


def test_rewards_are_scaled_as_published():
    agent = StreamAC(OBSERVATION_SPACE, spaces.Discrete(2), time_limit=500)
    agent.begin(np.zeros(4))
    scaled = [agent.learn(0, 1, np.zeros(4), False, False)["scaled_reward"] for _ in range(4)]
    assert scaled == pytest.approx([1, 1.43, 1.02, 0.79], abs=0.005)


def test_discrete_actions_are_drawn_from_the_softmax():
    agent = StreamAC(spaces.Box(-1, 1, (3,)), spaces.Discrete(5, start=-2), hidden=(256,))
    probabilities = np.array([0.1, 0.4, 0.05, 0.25, 0.2])
    agent.load_state_dict({"actor.1.weight": np.zeros((5, 256)), "actor.1.bias": np.log(probabilities) + 500})
    agent.begin(np.zeros(3))
    actions = np.array([agent.act() for _ in range(20_000)])
    np.testing.assert_allclose(np.bincount(actions + 2) / 20_000, probabilities, atol=0.012)


def test_continuous_actions_are_drawn_from_the_gaussian():
    agent = StreamAC(spaces.Box(-1, 1, (70,)), spaces.Box(-np.inf, np.inf, (1, 1)), hidden=())
    agent.load_state_dict({"actor.0.weight": np.zeros((2, 70)), "actor.0.bias": [3, np.log(np.expm1(2))]})
    agent.begin(np.zeros(70))
    actions = np.array([agent.act() for _ in range(20_000)])
    assert actions.shape == (20_000, 1, 1)
    np.testing.assert_allclose(np.quantile(actions, [0.0228, 0.1587, 0.5, 0.8413]), [-1, 1, 3, 5], atol=0.1)


def test_structured_observations_are_flattened():
    space = spaces.Dict(a=spaces.Discrete(2), b=spaces.Tuple([spaces.Box(-9, 9, (1, 2))]))
    agent = StreamAC(space, spaces.Discrete(2), time_limit=5)
    agent.begin({"a": 1, "b": (np.array([[3, -4]], np.float32),)})
    assert agent.state_dict()["obs_stats.mean"].tolist() == [0, 1, 3, -4]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((2, 1.0, np.zeros(4)), r'action: "2" does not fit Discrete\(2\)'),
        ((0.5, 1.0, np.zeros(4)), "action:"),
        (("left", 1.0, np.zeros(4)), "action:"),
        ((0, np.nan, np.zeros(4)), "reward: expected a finite number"),
        ((0, None, np.zeros(4)), "expected a number"),
        ((0, 1.0, np.zeros(3)), "observation: .* does not fit"),
        ((0, 1.0, 0.5), "observation: .* does not fit"),
        ((0, 1.0, (np.zeros(4), {})), "observation: .* does not fit"),
        ((0, 1.0, [0, 0, np.inf, 0]), "observation: expected finite values, not NaN or infinity"),
    ],
)
def test_invalid_step_is_rejected_and_changes_nothing(agent, arguments, message):
    before = agent.state_dict()
    with pytest.raises(InputError, match=message):
        agent.learn(*arguments, False, False)
    assert_same_state(agent.state_dict(), before)


def test_a_new_episode_needs_begin(agent):
    agent.learn(0, 1.0, np.zeros(4), True, False)
    for call in (agent.act, lambda: agent.learn(0, 1.0, np.zeros(4), False, False)):
        with pytest.raises(InputError, match="call begin"):
            call()


def test_abandoning_an_episode_clears_the_traces(agent):
    assert agent.state_dict()["critic_trace.2.bias"] == 1
    agent.begin(np.zeros(4))
    assert agent.state_dict()["critic_trace.2.bias"] == 0


def test_weights_loaded_mid_episode_apply_immediately(agent):
    agent.load_state_dict({"critic.2.weight": torch.zeros(1, 32, requires_grad=True), "critic.2.bias": [7]})
    assert agent.learn(0, 1.0, np.zeros(4), False, False)["value"] == 7


@pytest.mark.parametrize(
    ("invalid_state", "message"),
    [
        ({"critic.0.wieght": 0}, 'Did you mean "critic.0.weight"'),
        ({"critic.0.weight": np.zeros((5, 32))}, r"expected the shape \(32, 5\), not \(5, 32\)"),
        ({"critic.2.bias": [np.nan]}, "finite"),
        ({"critic.2.bias": ["one"]}, "finite number"),
    ],
)
def test_invalid_state_is_rejected_atomically(agent, invalid_state, message):
    before = agent.state_dict()
    with pytest.raises(InputError, match=message):
        agent.load_state_dict({"actor.2.bias": [1, 2], **invalid_state})
    assert_same_state(agent.state_dict(), before)


def copy_via_state_dict(agent):
    other = StreamAC(OBSERVATION_SPACE, spaces.Discrete(2), time_limit=500, seed=99)
    other.load_state_dict(agent.state_dict())
    return other


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda a: pickle.loads(pickle.dumps(a)), copy_via_state_dict])
def test_copy_is_independent_and_continues_identically(agent, duplicate):
    clone = duplicate(agent)
    for learner in (agent, clone):
        for step in range(30):
            learner.learn(learner.act(), 1.0, np.sin(np.arange(4) + step), False, False)
    assert clone.state_dict()["position.step"] == 31
    assert_same_state(clone.state_dict(), agent.state_dict())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"action_space": spaces.MultiDiscrete([2, 2])}, "actions must be Discrete, or a Box of floats"),
        ({"observation_space": spaces.Sequence(OBSERVATION_SPACE)}, "have no fixed size"),
        ({"time_limit": 0}, "time_limit"),
        ({"gama": 0.9}, 'Did you mean "gamma"'),
        ({"hidden": (32, 0)}, r"hidden\[1\]"),
        ({"hidden": (4096,) * 16}, "exceeds the limit"),
    ],
)
def test_invalid_settings_are_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        StreamAC(**{"observation_space": OBSERVATION_SPACE, "action_space": spaces.Discrete(2), **arguments})


def test_a_reward_can_be_an_array_of_one(agent):
    assert agent.learn(0, np.array([2.5]), np.zeros(4), np.array([False]), False)["reward"] == 2.5


def test_divergence_is_an_error(agent):
    agent.load_state_dict({"critic.2.weight": np.full((1, 32), 3e38)})
    with pytest.raises(FloatingPointError, match="diverged"):
        agent.learn(0, 1.0, np.zeros(4), False, False)


@pytest.mark.parametrize(("kind", "updates"), [(5, 7), (0, 0)], ids=["trained", "before the first step"])
def test_released_optimizer_keys_still_load(kind, updates):
    agent = StreamAC(Box(-1, 1, (4,)), Discrete(2), 500, optimizer="adam")
    flat = np.full(1_344, updates, np.float32)
    old_fields = {"gathered_by": kind, "updates": updates, "mean": flat, "magnitude": 2 * flat}
    agent.load_state_dict({f"optimizer.critic.{name}": np.asarray(value) for name, value in old_fields.items()})
    state = agent.state_dict()
    assert state["optimizer.critic.adam.update_count"] == updates
    assert (state["optimizer.critic.adam.1.weight.magnitude"] == 2 * updates).all()
