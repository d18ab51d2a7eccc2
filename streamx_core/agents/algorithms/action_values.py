"""The base class of Stream Q, Stream SARSA and QRC."""

from typing import Any, ClassVar

from streamx_core.agents.base import Agent
from streamx_core.agents.learner import Critic
from streamx_core.config.features import Feature
from streamx_core.learning.policies import EpsilonGreedy
from streamx_core.learning.task_spec import TaskSpec
from streamx_core.networks.builder import NetworkBuilder, NetworkSpec


class ActionValueAgent(Agent):
    """An ε-greedy agent whose only network, `critic`, has one output q(s, a) for each discrete action a."""

    traits: ClassVar[tuple[Feature, ...]] = ("exploration",)
    actions = "discrete"
    value_formula = "q(s, a)"
    derived_fields: ClassVar[tuple[str, ...]] = (*Agent.derived_fields, "exploration")

    def build_networks(self, task: TaskSpec, builder: NetworkBuilder) -> None:
        self.exploration = EpsilonGreedy()
        (network,) = builder.build_networks(critic=self.get_critic_spec(task))
        self.critic = Critic(network)

    def get_critic_spec(self, task: TaskSpec) -> NetworkSpec:
        return NetworkSpec(self.get_state_shape(task), output_count=task.discrete_action_count or 1)

    def select_action(self) -> None:
        self.action[0] = self.exploration.choose_action(self.critic.network.outputs, self.position.step, self.random)

    def set_hyperparameters(self, values: dict[str, Any]) -> None:
        super().set_hyperparameters(values)
        self.exploration.final_epsilon = values["epsilon"]
        self.exploration.decay_steps = values["exploration_steps"]

    def copy_exploration(self, source: Any) -> None:
        self.exploration.final_epsilon = source.exploration.get_epsilon(source.position.step)
        self.exploration.decay_steps = 0

    def record_signals(self) -> None:
        self.signals.epsilon = self.exploration.get_epsilon(self.position.step)
