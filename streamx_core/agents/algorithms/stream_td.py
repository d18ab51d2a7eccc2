"""Stream TD (Elsayed, Vasan and Mahmood, 2024)."""

import math

import numpy as np

from streamx_core.agents.base import Agent
from streamx_core.agents.learner import VALUE_OUTPUT, Critic
from streamx_core.agents.registry import register_agent
from streamx_core.compiled.struct import Constant
from streamx_core.learning.targets import compute_td_error
from streamx_core.learning.task_spec import TaskSpec
from streamx_core.networks.builder import NetworkBuilder, NetworkSpec


@register_agent("stream-td")
class StreamTDAgent(Agent):
    """TD(λ), which learns the state values of the uniform random policy. For each transition (s, r, s′):

        δ = r + γ′·v(s′) − v(s)
        z ← γλ·z + ∇v(s)
        w ← w + α·δ·z, with α set on each step by the optimizer

    γ′ is `discount`.
    """

    title = "Stream TD"
    traits = ("prediction",)
    derived_fields = (*Agent.derived_fields, "low", "high", "prediction")
    is_discrete: Constant

    def build_networks(self, task: TaskSpec, builder: NetworkBuilder) -> None:
        self.is_discrete = task.discrete_action_count is not None
        # An unbounded action dimension is sampled from an interval of length at least 2.
        self.low = np.where(np.isfinite(task.low), task.low, np.minimum(task.high - 2, -1))
        self.high = np.where(np.isfinite(task.high), task.high + self.is_discrete, np.maximum(self.low + 2, 1))
        self.prediction = 0.0
        """(1 − γ)·v(s) in unscaled reward units: the discounted average of future rewards."""
        (network,) = builder.build_networks(critic=NetworkSpec(self.get_state_shape(task), output_count=1))
        self.critic = Critic(network)

    def decode_outputs(self) -> None:
        value = self.critic.network.outputs[VALUE_OUTPUT]
        self.prediction = (1 - self.gamma) * self.reward_stats.get_divisor() * value

    def select_action(self) -> None:
        for i in range(len(self.action)):
            sample = self.random.uniform(self.low[i], self.high[i])
            self.action[i] = math.floor(sample) if self.is_discrete else sample

    def update(self, reward: float, discount: float, terminated: bool) -> None:
        critic, v = self.critic, self.critic.network
        v.forward_next(self.next_features)
        delta = compute_td_error(reward, discount, v.outputs[VALUE_OUTPUT], v.next_outputs[VALUE_OUTPUT])

        critic.accumulate_value_trace(VALUE_OUTPUT, self.gamma * self.lam)
        critic.update_weights_and_measure_xi(delta, discount, VALUE_OUTPUT)

        self.signals.td_error, self.signals.prediction = delta, self.prediction
