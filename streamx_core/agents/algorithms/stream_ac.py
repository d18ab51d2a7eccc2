"""Stream AC (Elsayed, Vasan and Mahmood, 2024)."""

from typing import Any

import numpy as np

from streamx_core.agents.action_scaling import compute_action_scaling
from streamx_core.agents.algorithms.actor_critic import ActorCriticAgent
from streamx_core.agents.learner import VALUE_OUTPUT
from streamx_core.agents.registry import register_agent
from streamx_core.config.agent_config import AgentConfig
from streamx_core.learning.policies import GaussianPolicy, SoftmaxPolicy
from streamx_core.learning.targets import compute_td_error
from streamx_core.learning.task_spec import TaskSpec


@register_agent("stream-ac")
class StreamACAgent(ActorCriticAgent):
    """Actor-critic with an eligibility trace z for each network. For each transition (s, a, r, s′):

        δ = r + γ′·v(s′) − v(s)
        critic: z ← γλ·z + ∇v(s)
        actor:  z ← γλ·z + ∇[log π(a|s) + τ·sign(δ)·entropy(π(·|s))]
        both:   w ← w + α·scale·δ·z, where ObGD computes `scale` on each step. Other optimizers replace this line.

    γ is `gamma`, λ is `lam` and τ is `entropy_weight`. γ′ is `discount`: γ, or 0 if the target does not bootstrap.
    s is `features` and s′ is `next_features`, and a network's `outputs` and `next_outputs` are for s and s′.
    `Agent.learn` normalizes observations and scales r before `update`, and makes s′ the current state after it.
    """

    title = "Stream AC"
    traits = ("actor", "actor_trace")

    def make_policy(self, task: TaskSpec, config: AgentConfig) -> Any:
        if task.discrete_action_count is not None:
            return SoftmaxPolicy(task.discrete_action_count)
        return GaussianPolicy(len(task.low), compute_action_scaling(task) if config.scale_actions else None)

    def select_action(self) -> None:
        """Sample a from π(·|s) into `action`."""
        self.policy.sample_action(self.random, self.action)

    def update(self, reward: float, discount: float, terminated: bool) -> None:
        """Learn from one transition. `terminated` is unused, since `discount` is then 0."""
        actor, critic, v, signals = self.actor, self.critic, self.critic.network, self.signals
        decay = self.gamma * self.lam

        # `v.outputs` already holds v(s): the previous step's critic update evaluated its s′ with the new weights.
        v.forward_next(self.next_features)
        delta = compute_td_error(reward, discount, v.outputs[VALUE_OUTPUT], v.next_outputs[VALUE_OUTPUT])

        # The critic recomputes δ after its update, with `discount`, to measure ξ: the fraction of δ that was removed.
        critic.accumulate_value_trace(VALUE_OUTPUT, decay)
        critic.update_weights_and_measure_xi(delta, discount, VALUE_OUTPUT)

        # The policy writes the gradient into `output_gradient`, and `accumulate_trace` backpropagates it into z.
        self.policy.compute_gradient(self.action, self.entropy_weight * np.sign(delta), actor.network.output_gradient)
        actor.accumulate_trace(decay)
        actor.update_weights_and_forward_next(delta, self.next_features)

        # Telemetry. The old share is the fraction of the trace that predates the last regime switch.
        signals.td_error, signals.entropy = delta, self.policy.entropy
        signals.actor_trace_l1, signals.actor_trace_old_share = actor.trace_l1, actor.trace_old_share

    def on_episode_end(self) -> None:
        self.actor.clear_trace()
        self.critic.clear_trace()
