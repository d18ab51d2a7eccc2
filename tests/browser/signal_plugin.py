"""A plugin with an agent, a detector and a signal, each of which has a hyperparameter and reports a signal."""

from streamx_core import (
    Detector,
    Hyperparameter,
    Signal,
    SignalSource,
    StreamACAgent,
    register_agent,
    register_detector,
    register_signal,
)


@register_agent("bonus-ac")
class BonusAC(StreamACAgent):
    """Stream AC with a constant added to each reward."""

    bonus: float = Hyperparameter(0.25, "Added to *every* reward, as in $r$ + <b>.")
    shaped_reward: float = Signal("The scaled reward plus the bonus.")

    def update(self, reward, discount, terminated):
        self.shaped_reward = reward + self.bonus
        StreamACAgent.update(self, self.shaped_reward, discount, terminated)


@register_detector("reward-limit")
class RewardLimit(Detector):
    """Detects a reward above a limit."""

    limit: float = Hyperparameter(50.0, "The largest expected reward.")
    margin: float = Signal("The limit minus the reward.")

    def detect_change(self):
        self.margin = self.limit - self.signals.reward
        return self.margin < 0


@register_signal("scaled_error")
class ScaledError(SignalSource):
    """A multiple of the TD error."""

    factor: int = Hyperparameter(2, "The multiple.")

    def compute_signal(self, agent):
        return self.factor * agent.signals.td_error
