"""The base class of Stream RAC and AVG."""

from typing import ClassVar

import numpy as np

from streamx_core.agents.algorithms.actor_critic import ActorCriticAgent
from streamx_core.agents.learner import NO_TRACE
from streamx_core.compiled.struct import Constant, Floats
from streamx_core.config.agent_config import AgentConfig
from streamx_core.errors import InputError
from streamx_core.learning.policies import SquashedSample
from streamx_core.learning.task_spec import TaskSpec
from streamx_core.networks.builder import NetworkSpec


class ReparameterizedAgent(ActorCriticAgent):
    """A critic q(s, a), and an actor that ascends it through the sample a = tanh(μ(s) + σ(s)·noise).

    `features` is (s, a) and `next_features` is (s′, a′), with actions in [−1, 1]. The actor ignores the action entries.
    """

    actions = "continuous"
    value_formula, next_value_formula, has_soft_target = "q(s, a)", "q(s′, a′)", True
    derived_fields: ClassVar[tuple[str, ...]] = (
        *ActorCriticAgent.derived_fields,
        *("action_center", "action_scale", "action_gradient", "extra_sample"),
    )
    action_offset: Constant
    """The index of the first action entry in `features`."""

    def __init__(self, task: TaskSpec, config: AgentConfig, seed: np.random.SeedSequence) -> None:
        action_size = len(task.low)
        super().__init__(task, config, seed, extra_feature_count=action_size)
        if not np.isfinite([task.low, task.high]).all():
            raise InputError(f"agent: it squashes its actions into their range, and {task.action_space} has no bounds")
        self.action_offset = len(self.features) - action_size
        self.action_center, self.action_scale = (task.high + task.low) / 2, (task.high - task.low) / 2
        self.taken = SquashedSample(action_size)
        """The sample that is sent to the environment."""
        self.extra_sample = SquashedSample(action_size)
        """A sample that is used only within `update`."""
        self.action_gradient = np.zeros(action_size, np.float32)
        """∂q/∂a"""

    def get_critic_spec(self, task: TaskSpec) -> NetworkSpec:
        return NetworkSpec((len(self.features),), output_count=1, takes_action=True)

    def forward_current_state(self) -> None:
        # The critic needs the action too, so `update` runs it.
        self.actor.network.forward_current(self.features)

    def on_external_action(self) -> None:
        self.infer_taken_action()

    def write_taken_action(self) -> None:
        """Write `taken` to `features`, and to `action` in the environment's range."""
        self.set_action_features(self.features, self.taken)
        for i in range(len(self.action)):
            self.action[i] = np.float32(self.action_center[i] + self.action_scale[i] * self.taken.action[i])

    def infer_taken_action(self) -> None:
        """Set `taken` and `features` to the sample that would have produced `action`."""
        for i in range(len(self.action)):
            scale = self.action_scale[i]
            self.taken.action[i] = (self.action[i] - self.action_center[i]) / scale if scale > 0 else 0.0
        self.taken.infer_noise(self.policy)
        self.set_action_features(self.features, self.taken)

    def set_action_features(self, features: Floats, sample: SquashedSample) -> None:
        """Write the action of `sample` to the last entries of `features`."""
        for i in range(len(self.action)):
            features[self.action_offset + i] = sample.action[i]

    def draw_next_action(self, sample: SquashedSample) -> None:
        """Draw a′ ~ π(·|s′) into `sample`."""
        self.actor.network.forward_next(self.next_features)
        self.scratch_policy.set_parameters(self.actor.network.next_outputs)
        sample.draw(self.scratch_policy, self.random)

    def compute_actor_gradient(self, sample: SquashedSample) -> None:
        """Set the actor's trace to ∇[q(s, a) − η·log π(a|s)], differentiating through the action a of `sample`.

        The critic's last forward pass must have been for that (s, a).
        """
        actor = self.actor
        self.critic.network.compute_input_gradient(self.action_offset, self.action_gradient)
        sample.compute_gradient(self.policy, self.action_gradient, self.entropy_weight, actor.network.output_gradient)
        actor.accumulate_trace(NO_TRACE)
