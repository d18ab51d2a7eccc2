"""Stream RAC (Elsayed, Vasan and Mahmood, 2026)."""

from streamx_core.agents.algorithms.reparameterized import ReparameterizedAgent
from streamx_core.agents.learner import UNIT_ERROR, VALUE_OUTPUT
from streamx_core.agents.registry import register_agent
from streamx_core.config.agent_config import AgentConfig
from streamx_core.learning.policies import GaussianPolicy
from streamx_core.learning.targets import compute_td_error
from streamx_core.learning.task_spec import TaskSpec
from streamx_core.networks.builder import NetworkBuilder


@register_agent("stream-rac")
class StreamRACAgent(ReparameterizedAgent):
    """A reparameterized actor, and a critic q(s, a) with an eligibility trace z. For each transition (s, a, r, s′):

        a′ ~ π(·|s′), which is also the next action taken
        actor:  ascend q(s, ã) − η·log π(ã|s), through a new sample ã ~ π(·|s), with no trace
        δ = r + γ′·(q(s′, a′) − η·log π(a′|s′)) − q(s, a)
        critic: z ← γλ·z + ∇q(s, a),   w ← w + α·δ·z, with α set on each step by the optimizer

    η is `entropy_weight` and γ′ is `discount`.
    """

    title = "Stream RAC"
    recipes = ("2026",)
    defaults = {"hidden": (256, 256)}
    derived_fields = (*ReparameterizedAgent.derived_fields, "is_critic_current")

    def make_policy(self, task: TaskSpec, config: AgentConfig) -> GaussianPolicy:
        return GaussianPolicy(len(task.low))

    def build_networks(self, task: TaskSpec, builder: NetworkBuilder) -> None:
        super().build_networks(task, builder)
        self.decided = False
        """Whether `taken` already holds the action for s, as it does when it was the a′ of the last update."""
        self.is_critic_current = False
        """Whether the critic's `outputs` are already those for (s, a)."""

    def forward_current_state(self) -> None:
        self.actor.network.forward_current(self.features)
        self.is_critic_current = False

    def select_action(self) -> None:
        if not self.decided:
            self.taken.draw(self.policy, self.random)
            self.decided = True
        self.write_taken_action()

    def on_external_action(self) -> None:
        self.infer_taken_action()
        self.is_critic_current = False

    def update(self, reward: float, discount: float, terminated: bool) -> None:
        critic, q, eta = self.critic, self.critic.network, self.entropy_weight
        self.signals.entropy = -self.taken.log_probability
        if not self.is_critic_current:
            q.forward_current(self.features)

        # a′ replaces a as the action taken.
        next_sample = self.taken
        self.draw_next_action(next_sample)
        self.set_action_features(self.next_features, next_sample)

        # `forward_next` evaluates (s, ã) without discarding the pass for (s, a).
        self.extra_sample.draw(self.policy, self.random)
        self.set_action_features(self.features, self.extra_sample)
        q.forward_next(self.features)
        self.compute_actor_gradient(self.extra_sample)
        self.actor.update_weights_and_forward_next(UNIT_ERROR, self.next_features)

        q.forward_next(self.next_features)
        next_soft_value = q.next_outputs[VALUE_OUTPUT] - eta * next_sample.log_probability
        delta = compute_td_error(reward, discount, q.outputs[VALUE_OUTPUT], next_soft_value)
        critic.accumulate_value_trace(VALUE_OUTPUT, self.gamma * self.lam)
        critic.update_weights_and_measure_xi(delta, discount, VALUE_OUTPUT)

        self.signals.td_error = delta
        self.decided = self.is_critic_current = True

    def on_episode_end(self) -> None:
        self.critic.clear_trace()
        self.decided = False
