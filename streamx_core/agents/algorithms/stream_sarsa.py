"""Stream SARSA (Elsayed, Vasan and Mahmood, 2024)."""

from streamx_core.agents.algorithms.action_values import ActionValueAgent
from streamx_core.agents.registry import register_agent
from streamx_core.learning.targets import compute_td_error
from streamx_core.learning.task_spec import TaskSpec
from streamx_core.networks.builder import NetworkBuilder

NO_ACTION = -1


@register_agent("stream-sarsa")
class StreamSARSAAgent(ActionValueAgent):
    """SARSA(λ), which learns the action values of its own ε-greedy policy. For each transition (s, a, r, s′, a′):

        δ = r + γ′·q(s′, a′) − q(s, a)
        z ← γλ·z + ∇q(s, a)
        w ← w + α·δ·z, with α set on each step by the optimizer

    γ′ is `discount`.
    """

    title = "Stream SARSA"
    next_value_formula = "q(s′, a′)"
    derived_fields = (*ActionValueAgent.derived_fields, "external_next_action")

    def build_networks(self, task: TaskSpec, builder: NetworkBuilder) -> None:
        super().build_networks(task, builder)
        self.next_action = NO_ACTION
        """The a′ of the last update, which must be the next action taken."""
        self.external_next_action = NO_ACTION
        """The a′ for the next update, if the caller chooses the actions."""

    def select_action(self) -> None:
        if self.next_action == NO_ACTION:
            q = self.critic.network
            self.next_action = self.exploration.choose_action(q.outputs, self.position.step, self.random)
        self.action[0] = self.next_action

    def update(self, reward: float, discount: float, terminated: bool) -> None:
        critic, q, action = self.critic, self.critic.network, int(self.action[0])
        q.forward_next(self.next_features)
        self.next_action = self.external_next_action
        if self.next_action == NO_ACTION:
            self.next_action = self.exploration.choose_action(q.next_outputs, self.position.step + 1, self.random)
        delta = compute_td_error(reward, discount, q.outputs[action], q.next_outputs[self.next_action])

        critic.accumulate_value_trace(action, self.gamma * self.lam)
        critic.update_weights_and_measure_xi(delta, discount, self.next_action)

        self.signals.td_error = delta

    def on_episode_end(self) -> None:
        self.critic.clear_trace()
        self.next_action = NO_ACTION
