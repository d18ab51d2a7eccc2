"""`compute_values` and `compute_policy`, against forward passes in torch."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from torch.nn import functional

from streamx_core import AVG, InputError, StreamAC, StreamQ, StreamRAC, StreamSARSA, StreamTD
from tests.core.agents.standalone_loop import assert_same_state
from tests.core.networks.torch_modules import make_layer_norm_mlp

SPACE, ACTIONS, TORQUES = Box(-np.inf, np.inf, (3,)), Discrete(4), Box(np.float32([-2, 10]), np.float32([2, 30]))
CENTER, SCALE = np.array([0.0, 20.0]), np.array([2.0, 10.0])
MEAN, VARIANCE = np.array([1.0, -2.0, 30.0]), np.array([0.25, 4.0, 100.0])
OBSERVATIONS = np.random.default_rng(0).normal(MEAN, np.sqrt(VARIANCE), (20, 3))
FEATURES = (OBSERVATIONS - MEAN) / np.sqrt(VARIANCE)


def make_agent(cls, actions, time_limit=None, **settings):
    """Return an agent with random weights and known statistics. It is never run, so nothing is compiled."""
    hidden = {} if "critic" in settings else {"hidden": (9, 7)}
    agent, rng = cls(SPACE, actions, time_limit, **hidden, **settings), np.random.default_rng(1)
    weights = {
        name: rng.normal(0, 0.4, array.shape)
        for name, array in agent.state_dict().items()
        if name.startswith(("actor.", "critic."))
    }
    agent.load_state_dict(weights | {"obs_stats.mean": MEAN, "obs_stats.variance": VARIANCE, "position.step": 25})
    return agent


def forward(agent, role, features, normalization="layer"):
    state, values = agent.state_dict(), torch.tensor(features)
    for index in range(3):
        weight, bias = (torch.tensor(state[f"{role}.{index}.{kind}"]).double() for kind in ("weight", "bias"))
        values = functional.linear(values, weight, bias)
        if index < 2:
            values = functional.layer_norm(values, bias.shape) if normalization == "layer" else values
            values = functional.leaky_relu(values)
        if index == 1 and normalization == "penultimate":
            values = functional.normalize(values)
    return values


def assert_close(actual, expected, tolerance=1e-5):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, np.asarray(expected), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("normalization", ["layer", "penultimate", "none"])
def test_softmax_actor_critic(normalization):
    agent = make_agent(StreamAC, ACTIONS, normalization=normalization)
    state = agent.state_dict()
    assert_close(agent.compute_values(OBSERVATIONS), forward(agent, "critic", FEATURES, normalization)[:, 0])
    assert_close(agent.compute_policy(OBSERVATIONS), forward(agent, "actor", FEATURES, normalization).softmax(1))
    assert_same_state(agent.state_dict(), state)


def test_gaussian_policy_is_in_action_units():
    agent = make_agent(StreamAC, TORQUES, scale_actions=True)
    outputs = forward(agent, "actor", FEATURES)
    mean, std = agent.compute_policy(OBSERVATIONS)
    assert_close(mean, CENTER + SCALE * outputs[:, :2].numpy())
    assert_close(std, SCALE * functional.softplus(outputs[:, 2:]).numpy())


@pytest.mark.parametrize("cls", [StreamQ, StreamSARSA])
def test_action_values_and_epsilon_greedy_policy(cls):
    agent = make_agent(cls, ACTIONS, epsilon=0.2, exploration_steps=50)
    values, epsilon = forward(agent, "critic", FEATURES), 0.6
    assert_close(agent.compute_values(OBSERVATIONS), values)
    greedy = functional.one_hot(values.argmax(1), 4)
    assert_close(agent.compute_policy(OBSERVATIONS), epsilon / 4 + (1 - epsilon) * greedy)


@pytest.mark.parametrize(
    ("cls", "compute_std"), [(StreamRAC, functional.softplus), (AVG, lambda head: (head.clamp(-20, 2) / 2).exp())]
)
def test_squashed_policy_and_its_critic(cls, compute_std):
    agent = make_agent(cls, TORQUES, normalization="layer")
    outputs = forward(agent, "actor", FEATURES)
    noise = torch.special.ndtri((torch.arange(20_000).double() + 0.5) / 20_000)[:, None, None]
    samples = torch.tanh(outputs[:, :2] + compute_std(outputs[:, 2:]) * noise).numpy()
    mean, std = agent.compute_policy(OBSERVATIONS)
    assert_close((mean - CENTER) / SCALE, samples.mean(axis=0), 1e-3)
    assert_close(std / SCALE, samples.std(axis=0), 1e-3)
    values = forward(agent, "critic", np.hstack([FEATURES, samples[123]]))[:, 0]
    assert_close(agent.compute_values(OBSERVATIONS, CENTER + SCALE * samples[123]), values)
    assert_close(agent.compute_values(OBSERVATIONS), agent.compute_values(OBSERVATIONS, mean))


def test_prediction_agent_has_the_uniform_policy():
    agent = make_agent(StreamTD, ACTIONS)
    assert_close(agent.compute_values(OBSERVATIONS), forward(agent, "critic", FEATURES)[:, 0])
    assert_close(agent.compute_policy(OBSERVATIONS), np.full((20, 4), 0.25))
    mean, std = make_agent(StreamTD, TORQUES).compute_policy(OBSERVATIONS[:1])
    assert_close(np.vstack([mean, std]), np.vstack([CENTER, SCALE / np.sqrt(3)]))


def test_time_feature_and_disabled_normalizer():
    agent = make_agent(StreamAC, ACTIONS, 100, time_feature=True, normalize_observations=False)
    for episode_step, feature in ((None, -0.5), (76, 0.25), (np.arange(1, 21), np.arange(20) / 100 - 0.5)):
        features = np.column_stack([OBSERVATIONS, np.broadcast_to(feature, 20)])
        values = agent.compute_values(OBSERVATIONS, episode_step=episode_step)
        assert_close(values, forward(agent, "critic", features)[:, 0])


def test_torch_module():
    module = make_layer_norm_mlp((3,), 4)
    agent = make_agent(StreamQ, ACTIONS, critic=module)
    assert_close(agent.compute_values(OBSERVATIONS), module(torch.tensor(FEATURES).float()).detach(), 1e-4)


def test_members_of_a_composite_space_equal_their_flat_rows():
    agent = StreamAC(Dict(cell=Discrete(2), speed=Box(-9, 9, (1,))), ACTIONS, init="dense")
    values = agent.compute_values([{"cell": 1, "speed": np.float32([3])}, {"cell": 0, "speed": np.float32([-1])}])
    assert_close(values, agent.compute_values(np.array([[0, 1, 3], [1, 0, -1]])))
    assert values[0] != values[1]


def test_no_rows():
    assert make_agent(AVG, TORQUES).compute_values(np.empty((0, 3))).shape == (0,)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"observations": OBSERVATIONS[0]}, r"observations: expected the shape \(rows, 3\), not \(3,\)"),
        ({"observations": [[0, np.nan, 0]]}, "observations: expected finite values"),
        ({"observations": "text"}, "observations: expected rows of 3 numbers"),
        ({"observations": OBSERVATIONS, "episode_step": [1, 2]}, r"episode_step: expected the shape \(20, 1\)"),
        ({"observations": OBSERVATIONS, "actions": [0] * 20}, "actions: this agent's critic takes no action"),
    ],
)
def test_invalid_input_is_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        make_agent(StreamAC, ACTIONS).compute_values(**arguments)
