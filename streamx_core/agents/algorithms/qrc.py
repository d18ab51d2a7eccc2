"""QRC(λ), Q-learning with regularized corrections and traces (arXiv:2507.09087)."""

import numpy as np

from streamx_core.agents.algorithms.action_values import ActionValueAgent
from streamx_core.agents.learner import MAX_OUTPUT
from streamx_core.agents.registry import register_agent
from streamx_core.definitions.declarations import Hyperparameter, Signal, State
from streamx_core.learning.targets import argmax, compute_td_error
from streamx_core.learning.task_spec import TaskSpec
from streamx_core.networks.builder import NetworkBuilder


@register_agent("qrc")
class QRCAgent(ActionValueAgent):
    """Gradient-TD Q(λ), with a second network H that estimates the expected TD error, h = H(s, a).

        δ = r + γ′·max Q(s′, ·) − Q(s, a)
        z_w ← γλ·z_w + ∇Q(s, a)        z_θ ← γλ·z_θ + ∇H(s, a)        z_h ← γλ·z_h + h
        w ← w + α·(δ·z_w − h·∇Q(s, a) − z_h·∇δ)
        θ ← θ + 0.1·α·(δ·z_θ − h·∇H(s, a) − θ)

    w and θ are the weights of Q and H, and γ′ is `discount`. The traces are zeroed after a non-greedy action.
    """

    title = "QRC(λ)"
    next_value_formula = "max q(s′, ·)"
    defaults = {"optimizer": "sgd"}
    derived_fields = (*ActionValueAgent.derived_fields, "ascent")

    auxiliary_rate: float = Hyperparameter(
        0.1, "QRC's step size for H, as a multiple of that for Q.", minimum=0, maximum=1e6
    )
    auxiliary_decay: float = Hyperparameter(1.0, "The weight of QRC's regularization of H.", minimum=0, maximum=1e6)
    estimate_trace: float = State(0.0, "z_h", part="critic_trace")
    expected_td_error: float = Signal("The auxiliary network's estimate of the mean TD error.", formula="h = H(s, a)")

    def build_networks(self, task: TaskSpec, builder: NetworkBuilder) -> None:
        ActionValueAgent.build_networks(self, task, builder)
        (self.auxiliary,) = builder.build_networks(auxiliary=self.get_critic_spec(task))
        self.ascent = np.zeros_like(self.auxiliary.weights)

    def update(self, reward: float, discount: float, terminated: bool) -> None:
        critic, q, auxiliary, ascent = self.critic, self.critic.network, self.auxiliary, self.ascent
        action, decay = int(self.action[0]), self.gamma * self.lam
        is_exploratory = action != argmax(q.outputs)
        auxiliary.forward_current(self.features)
        self.expected_td_error = h = auxiliary.outputs[action]
        self.estimate_trace = decay * self.estimate_trace + h

        # −z_h·∇δ has a gradient at s′, so s′ is briefly the current state.
        q.forward_current(self.next_features)
        q.add_output_gradient(ascent, 0.0, -self.estimate_trace * discount, argmax(q.outputs))
        q.forward_current(self.features)
        q.forward_next(self.next_features)
        delta = compute_td_error(reward, discount, q.outputs[action], q.next_outputs[argmax(q.next_outputs)])
        q.add_output_gradient(ascent, 1.0, self.estimate_trace - h, action)
        critic.accumulate_value_trace(action, decay)
        q.add_scaled(ascent, 1.0, delta, q.trace)
        critic.ascend_and_measure_xi(ascent, delta, discount, MAX_OUTPUT)

        auxiliary.add_output_gradient(auxiliary.trace, decay, 1.0, action)
        auxiliary.add_output_gradient(ascent, 0.0, -h, action)
        auxiliary.add_scaled(ascent, 1.0, delta, auxiliary.trace)
        auxiliary.add_scaled(ascent, 1.0, -self.auxiliary_decay, auxiliary.weights)
        auxiliary.add_scaled(auxiliary.weights, 1.0, self.auxiliary_rate * critic.update.step_size, ascent)

        self.signals.td_error = delta
        if is_exploratory:
            self.on_episode_end()

    def on_episode_end(self) -> None:
        self.critic.clear_trace()
        self.auxiliary.trace.fill(0)
        self.estimate_trace = 0.0
