"""An agent that extends a built-in one."""

from streamx_core import Hyperparameter, Signal, State, StreamACAgent, register_agent


@register_agent("centered-ac")
class CenteredAC(StreamACAgent):
    """Stream AC on rewards from which their running mean is subtracted."""

    defaults = {"lam": 0.7}
    centering_rate: float = Hyperparameter(0.001, "The step size of the mean.", minimum=0, maximum=1)
    mean_reward: float = State(0.0, part="reward_stats")
    centered_reward: float = Signal("The reward that is learned from.")

    def update(self, reward, discount, terminated):
        self.mean_reward += self.centering_rate * (reward - self.mean_reward)
        self.centered_reward = reward - self.mean_reward
        StreamACAgent.update(self, self.centered_reward, discount, terminated)
