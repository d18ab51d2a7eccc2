"""AVG, the action value gradient (Vasan et al., 2024)."""

from streamx_core.agents.algorithms.reparameterized import ReparameterizedAgent
from streamx_core.agents.learner import UNIT_ERROR, VALUE_OUTPUT
from streamx_core.agents.registry import register_agent
from streamx_core.config.agent_config import AgentConfig
from streamx_core.learning.normalizers import TdErrorScaler
from streamx_core.learning.policies import LogVariancePolicy
from streamx_core.learning.targets import compute_td_error
from streamx_core.learning.task_spec import TaskSpec


@register_agent("avg")
class AVGAgent(ReparameterizedAgent):
    """A reparameterized actor and a critic q(s, a), by default trained with Adam and without traces (λ = 0).

        δ = r + γ′·(q(s′, a′) − η·log π(a′|s′)) − q(s, a),   with a′ ~ π(·|s′) drawn only for this target
        critic: descend (δ/σ)², through q(s, a) only
        actor:  ascend q(s, a) − η·log π(a|s), through the action taken

    η is `entropy_weight`, γ′ is `discount`, and σ is the running scale of δ (`TdErrorScaler`). Both gradients are
    taken before either network changes.
    """

    title = "AVG"
    traits = ("actor", "error_scale")
    recipes = ("2024",)
    defaults = {
        "optimizer": "adam",
        "momentum": 0.0,
        "hidden": (256, 256),
        "normalization": "penultimate",
        "init": "orthogonal",
        "scale_rewards": False,
        "traces": False,
        "time_feature": False,
        "bootstrap_truncation": True,
    }
    reward_scaler_class = TdErrorScaler
    reward_stats: TdErrorScaler

    def make_policy(self, task: TaskSpec, config: AgentConfig) -> LogVariancePolicy:
        return LogVariancePolicy(len(task.low))

    def select_action(self) -> None:
        self.taken.draw(self.policy, self.random)
        self.write_taken_action()

    def update(self, reward: float, discount: float, terminated: bool) -> None:
        critic, q, eta, signals = self.critic, self.critic.network, self.entropy_weight, self.signals
        sample, next_sample = self.taken, self.extra_sample
        self.reward_stats.add_transition(reward - eta * sample.log_probability, discount, terminated)
        sigma = self.reward_stats.compute_error_scale()

        q.forward_current(self.features)
        self.compute_actor_gradient(sample)

        self.draw_next_action(next_sample)
        self.set_action_features(self.next_features, next_sample)
        q.forward_next(self.next_features)
        next_soft_value = q.next_outputs[VALUE_OUTPUT] - eta * next_sample.log_probability
        delta = compute_td_error(reward, discount, q.outputs[VALUE_OUTPUT], next_soft_value)

        # −∇(δ/σ)² = (2/σ²)·δ·∇q(s, a)
        gain = 2 / (sigma * sigma)
        critic.accumulate_value_trace(VALUE_OUTPUT, self.gamma * self.lam)
        critic.update_and_measure_with_gain(delta, discount, VALUE_OUTPUT, gain)
        self.actor.update_weights_and_forward_next(UNIT_ERROR, self.next_features)

        signals.td_error, signals.td_error_scale, signals.entropy = delta / sigma, sigma, -sample.log_probability
