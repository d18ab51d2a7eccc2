"""ObGD, overshooting-bounded gradient descent (Elsayed, Vasan and Mahmood, 2024)."""

from streamx_core.compiled.lowering import jitable
from streamx_core.definitions.declarations import Hyperparameter, Signal
from streamx_core.learning.optimizers.base import Optimizer, register_optimizer


@register_optimizer("obgd")
class ObGDOptimizer(Optimizer):
    """Shrinks a step that could overshoot, that is, remove more than the whole TD error δ.

        M = α·κ·max(|δ|, 1)·‖z‖₁
        scale = min(1/M, 1)
        w ← w + α·scale·δ·z

    The effective step size ξ = (δ − δ after the update)/δ takes more forward passes to measure, so ObGD limits the
    heuristic bound α·scale·max(|δ|, 1)·‖z‖₁ to 1/κ instead.
    """

    title = "ObGD"
    expected_xi = "about 0.1 or less, close to its estimate, under a bound that is flat at 1/κ."

    alpha: float = Hyperparameter(1.0, "α, the step size. Each optimizer has its own.", minimum=0, maximum=1e6)
    kappa: float = Hyperparameter(
        {"actor": 3.0, "critic": 2.0},
        "κ. Under ObGD, an update moves the weights by at most 1/κ in L1 norm, and its bound on ξ is at most 1/κ.",
        above=0,
        maximum=1e6,
    )
    scale: float = Signal("The factor by which ObGD scaled down the step.", formula="min(1/(α·κ·max(|δ|, 1)·‖z‖₁), 1)")
    xi_bound: float = Signal(
        "ObGD's heuristic bound on ξ, which it keeps at or below 1/κ.", formula="α·scale·max(|δ|, 1)·‖z‖₁"
    )

    def compute_step_size(self, td_error: float, trace_l1: float) -> float:
        self.scale = compute_obgd_scale(td_error, trace_l1, self.alpha, self.kappa)
        self.xi_bound = compute_xi_bound(td_error, trace_l1, self.alpha * self.scale)
        return self.alpha * self.scale


@jitable
def compute_xi_bound(td_error: float, trace_l1: float, step_size: float) -> float:
    """Return ObGD's bound on ξ for the update `step_size`·δ·z, where ‖z‖₁ is `trace_l1`."""
    return step_size * max(abs(td_error), 1.0) * trace_l1


@jitable
def compute_obgd_scale(td_error: float, trace_l1: float, alpha: float, kappa: float) -> float:
    """Return the factor in (0, 1] on `alpha` that keeps the bound on ξ at or below 1/`kappa`."""
    return 1.0 / max(kappa * compute_xi_bound(td_error, trace_l1, alpha), 1.0)
