"""The base class of Stream AC, Stream RAC and AVG."""

import math
from typing import Any, ClassVar

from streamx_core.agents.base import Agent
from streamx_core.agents.learner import Actor, Critic, Learner
from streamx_core.config.agent_config import AgentConfig
from streamx_core.config.features import Feature
from streamx_core.config.signals import KL_INTERVAL
from streamx_core.diagnostics.plasticity import PlasticityProbe
from streamx_core.learning.task_spec import TaskSpec
from streamx_core.networks.builder import NetworkBuilder, NetworkSpec


class ActorCriticAgent(Agent):
    """An agent with two separate networks: `actor`, whose outputs parameterize `policy` = π(·|s), and `critic`."""

    traits: ClassVar[tuple[Feature, ...]] = ("actor",)
    derived_fields: ClassVar[tuple[str, ...]] = (*Agent.derived_fields, "entropy_weight", "policy", "scratch_policy")

    def make_policy(self, task: TaskSpec, config: AgentConfig) -> Any:
        """Return a new policy of the class that suits the action space of `task`."""
        raise NotImplementedError

    def get_critic_spec(self, task: TaskSpec) -> NetworkSpec:
        """Return the critic's inputs and outputs: by default those of v(s)."""
        return NetworkSpec(self.get_state_shape(task), output_count=1)

    def build_networks(self, task: TaskSpec, builder: NetworkBuilder) -> None:
        self.entropy_weight = 0.0
        self.policy = self.make_policy(task, builder.config)
        self.scratch_policy = self.make_policy(task, builder.config)
        """Holds π for another state or other weights, while `policy` is still needed."""
        head_count = 2 if task.discrete_action_count is None else 1
        actor_spec = NetworkSpec(self.get_state_shape(task), self.policy.parameter_count, head_count)
        actor, critic = builder.build_networks(actor=actor_spec, critic=self.get_critic_spec(task))
        self.actor, self.critic = Actor(actor), Critic(critic)

    def get_learners(self) -> dict[str, Learner]:
        return {"actor": self.actor, "critic": self.critic}

    def set_hyperparameters(self, values: dict[str, Any]) -> None:
        super().set_hyperparameters(values)
        self.entropy_weight = values["entropy_weight"]

    def forward_current_state(self) -> None:
        self.critic.network.forward_current(self.features)
        self.actor.network.forward_current(self.features)

    def decode_outputs(self) -> None:
        self.policy.set_parameters(self.actor.network.outputs)

    def advance_networks(self) -> None:
        self.critic.advance_state()
        self.actor.advance_state()

    def record_signals(self) -> None:
        network, signals = self.actor.network, self.signals
        signals.actor_update_l1 = self.actor.update.get_l1_norm()
        signals.actor_weight_l2 = network.compute_weight_l2() if self.is_sample_step() else math.nan
        signals.policy_kl = math.nan
        if self.position.step % KL_INTERVAL == 0 or self.position.step < self.diagnostics.dense_sampling_end:
            # `policy` is still π(·|s) from before the update. Compare it with π(·|s) under the new weights.
            network.forward_next(self.features)
            self.scratch_policy.set_parameters(network.next_outputs)
            signals.policy_kl = self.policy.compute_kl(self.scratch_policy)

    def is_finite(self) -> bool:
        return self.actor.is_finite() and self.critic.is_finite() and math.isfinite(self.policy.entropy)

    def record_activations(self, probe: PlasticityProbe) -> None:
        probe.record_activations(self.actor.network)
        probe.record_activations(self.critic.network)
