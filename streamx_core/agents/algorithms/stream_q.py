"""Stream Q (Elsayed, Vasan and Mahmood, 2024)."""

from streamx_core.agents.algorithms.action_values import ActionValueAgent
from streamx_core.agents.learner import MAX_OUTPUT, NO_TRACE
from streamx_core.agents.registry import register_agent
from streamx_core.learning.targets import argmax, compute_td_error
from streamx_core.learning.task_spec import TaskSpec
from streamx_core.networks.builder import NetworkBuilder


@register_agent("stream-q")
class StreamQAgent(ActionValueAgent):
    """Watkins's Q(λ), which learns the greedy policy's action values. For each transition (s, a, r, s′):

        δ = r + γ′·max q(s′, ·) − q(s, a)
        z ← γλ·z + ∇q(s, a)
        w ← w + α·δ·z, with α set on each step by the optimizer

    γ′ is `discount`. If a was not greedy, z is zeroed: after this update, or before it with `trace_cut = "before"`.
    """

    title = "Stream Q"
    traits = ("exploration", "trace_cut")
    next_value_formula = "max q(s′, ·)"
    derived_fields = (*ActionValueAgent.derived_fields, "cuts_trace_before")

    def build_networks(self, task: TaskSpec, builder: NetworkBuilder) -> None:
        super().build_networks(task, builder)
        self.cuts_trace_before = builder.config.trace_cut == "before"

    def update(self, reward: float, discount: float, terminated: bool) -> None:
        critic, q, action = self.critic, self.critic.network, int(self.action[0])
        q.forward_next(self.next_features)
        delta = compute_td_error(reward, discount, q.outputs[action], q.next_outputs[argmax(q.next_outputs)])
        is_exploratory = action != argmax(q.outputs)

        decay = NO_TRACE if is_exploratory and self.cuts_trace_before else self.gamma * self.lam
        critic.accumulate_value_trace(action, decay)
        critic.update_weights_and_measure_xi(delta, discount, MAX_OUTPUT)
        if is_exploratory and not self.cuts_trace_before:
            critic.clear_trace()

        self.signals.td_error = delta
