"""A plugin with an optimizer and a command: streamx up examples/jump_obgd.toml --plugin examples/jump_obgd.py"""

from streamx_core import Hyperparameter, Optimizer, Signal, State, register_command, register_optimizer


@register_optimizer("jump-obgd")
class JumpObGD(Optimizer):
    """ObGD that takes larger steps while |δ| is far above its running mean."""

    jump_factor: float = Hyperparameter(0.3, "Multiplies κ during a jump.")
    mean_error: float = State(1.0)
    error_ratio: float = Signal("|δ| over its running mean.")

    def compute_step_size(self, td_error: float, trace_l1: float) -> float:
        """Return α for the update w ← w + α·δ·z."""
        self.mean_error += 0.001 * (abs(td_error) - self.mean_error)
        self.error_ratio = abs(td_error) / self.mean_error
        kappa = 2.0 * (self.jump_factor if self.error_ratio > 5 else 1.0)
        return 1.0 / max(kappa * max(abs(td_error), 1.0) * trace_l1, 1.0)


@register_command("scale_head")
def scale_head(state, rng, *, factor: float = 0.5) -> None:
    """Multiply the actor's last layer by `factor`."""
    state["actor.2.weight"] *= factor
