"""Evaluates an agent's value function and policy on any observations. It only reads the agent, and compiles nothing."""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from streamx_core.agents.algorithms.action_values import ActionValueAgent
from streamx_core.agents.algorithms.reparameterized import ReparameterizedAgent
from streamx_core.agents.algorithms.stream_td import StreamTDAgent
from streamx_core.agents.base import Agent
from streamx_core.compiled.struct import Doubles
from streamx_core.errors import InputError
from streamx_core.learning.policies import GaussianPolicy, SoftmaxPolicy
from streamx_core.learning.task_spec import TaskSpec

# Equally spaced nodes over a standard normal. Unlike Gauss-Hermite's, they stay accurate where tanh saturates.
_NOISE_NODES = np.linspace(-6, 6, 241)
_NOISE_WEIGHTS = np.exp(-0.5 * _NOISE_NODES**2) / np.exp(-0.5 * _NOISE_NODES**2).sum()


class ActionMoments(NamedTuple):
    """A continuous policy, in the units of the action space. Each array is observations × action dimensions."""

    mean: Doubles
    std: Doubles


class AgentInspector:
    """`episode_step` is for the time feature: one number or one per row, and by default the agent's own."""

    def __init__(self, agent: Agent, task: TaskSpec) -> None:
        self._agent, self._task = agent, task

    def compute_values(
        self, observations: Any, actions: ArrayLike | None = None, episode_step: ArrayLike | None = None
    ) -> Doubles:
        """Return the critic's outputs: one value per row, or for an `ActionValueAgent`, one per row and action."""
        agent, features = self._agent, self._compute_features(observations, episode_step)
        if isinstance(agent, ReparameterizedAgent):
            if actions is None:
                actions = self._compute_action_moments(features).mean
            offsets = _parse_rows("actions", actions, len(agent.action), len(features)) - agent.action_center
            features = np.hstack([features, offsets / np.where(agent.action_scale > 0, agent.action_scale, np.inf)])
        elif actions is not None:
            raise InputError("actions: this agent's critic takes no action as input, so leave this out")
        outputs = agent.critic.network.compute_outputs(features)
        return outputs if isinstance(agent, ActionValueAgent) or outputs.shape[1] > 1 else outputs[:, 0]

    def compute_policy(self, observations: Any, episode_step: ArrayLike | None = None) -> Doubles | ActionMoments:
        """Return each discrete action's probability, or the moments of continuous actions."""
        agent, features = self._agent, self._compute_features(observations, episode_step)
        if isinstance(agent, ActionValueAgent):
            values = agent.critic.network.compute_outputs(features)
            epsilon, action_count = agent.exploration.get_epsilon(agent.position.step), values.shape[1]
            probabilities = np.full(values.shape, epsilon / action_count)
            probabilities[np.arange(len(values)), values.argmax(axis=1)] += 1 - epsilon
            return probabilities
        if isinstance(agent, StreamTDAgent):
            if action_count := self._task.discrete_action_count or 0:
                return np.full((len(features), action_count), 1 / action_count)
            rows = np.ones((len(features), 1))
            return ActionMoments(rows * (agent.low + agent.high) / 2, rows * (agent.high - agent.low) / math.sqrt(12))
        if self._has_policy(SoftmaxPolicy):
            logits = self._compute_actor_outputs(features)
            weights: Doubles = np.exp(logits - logits.max(axis=1, keepdims=True))
            return weights / weights.sum(axis=1, keepdims=True)
        return self._compute_action_moments(features)

    def _has_policy(self, policy_class: type[SoftmaxPolicy | GaussianPolicy]) -> bool:
        """Return whether the agent's `policy` decodes its actor's outputs as `policy_class` does."""
        decode = getattr(type(getattr(self._agent, "policy", None)), "set_parameters", None)
        return decode is policy_class.set_parameters and "actor" in self._agent.get_learners()

    def _compute_actor_outputs(self, features: Doubles) -> Doubles:
        return self._agent.get_learners()["actor"].network.compute_outputs(features)

    def _compute_action_moments(self, features: Doubles) -> ActionMoments:
        agent: Any = self._agent
        if not self._has_policy(GaussianPolicy):
            raise InputError(
                f"the policy of {type(agent).__name__} cannot be computed: it is neither an ActionValueAgent, nor has "
                "an actor whose `policy` is a SoftmaxPolicy or a GaussianPolicy"
            )
        mean, heads = np.hsplit(self._compute_actor_outputs(features), 2)
        std = np.vectorize(lambda head: agent.policy.compute_std(head)[0], otypes=[float])(heads)
        center, scale = agent.policy.center, agent.policy.scale
        if isinstance(agent, ReparameterizedAgent):
            (mean, std), center, scale = _compute_tanh_moments(mean, std), agent.action_center, agent.action_scale
        return ActionMoments(center + scale * mean, scale * std)

    def _compute_features(self, observations: Any, episode_step: ArrayLike | None) -> Doubles:
        """Return the network inputs that `Agent._preprocess_observation` would, with the statistics held fixed."""
        agent, stats, size = self._agent, self._agent.obs_stats, self._task.observation_size
        features = _parse_rows("observations", self._flatten_observations(observations), size)
        if stats.is_enabled:
            features = (features - [*map(stats.get_mean, range(size))]) / [*map(stats.get_std, range(size))]
        if episode_step is None:
            episode_step = agent.position.episode_steps if agent.position.in_episode else 0
        if np.isscalar(episode_step):
            episode_step = np.full(len(features), episode_step)
        steps = _parse_rows("episode_step", episode_step, 1, len(features))
        if agent.has_time_feature:
            features = np.hstack([features, np.maximum(steps - 1, 0) / agent.time_limit - 0.5])
        return features

    def _flatten_observations(self, observations: Any) -> Any:
        """Flatten the members of a space that is not a Box. A two-dimensional array or table is already flat."""
        task = self._task
        is_flat = getattr(observations, "shape", ())[1:] == (task.observation_size,)
        if is_flat or isinstance(task.observation_space, spaces.Box) or not np.iterable(observations):
            return observations
        members = list(observations)
        rows = np.empty((len(members), task.observation_size))
        for member, row in zip(members, rows, strict=True):
            task.write_observation(member, row)
        return rows


def _parse_rows(name: str, value: Any, width: int, row_count: int | None = None) -> Doubles:
    """Return `value` as finite rows of `width` numbers, or raise an `InputError` about the parameter `name`."""
    try:
        array = np.asarray(value, float)
    except TypeError, ValueError:
        raise InputError(f"{name}: expected rows of {width} numbers, not a {type(value).__name__} like this") from None
    if array.ndim == 0 or math.prod(array.shape[1:]) != width or row_count not in (None, len(array)):
        raise InputError(f"{name}: expected the shape ({row_count or 'rows'}, {width}), not {array.shape}")
    if not np.isfinite(array).all():
        raise InputError(f"{name}: expected finite values, not NaN or infinity")
    return array.reshape(len(array), width)


def _compute_tanh_moments(mean: Doubles, std: Doubles) -> tuple[Doubles, Doubles]:
    """Return the mean and the standard deviation of tanh(`mean` + `std`·noise), for standard normal noise."""
    # Deviations from the median, so that a small variance is not lost to rounding.
    median, first, second = np.tanh(mean), np.zeros_like(mean), np.zeros_like(mean)
    for noise, weight in zip(_NOISE_NODES, _NOISE_WEIGHTS, strict=True):
        deviation = np.tanh(mean + std * noise) - median
        first += weight * deviation
        second += weight * deviation**2
    return median + first, np.sqrt(np.maximum(second - first**2, 0))
