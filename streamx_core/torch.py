"""ObGD as a `torch.optim.Optimizer`, for use in your own training loop."""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from streamx_core.errors import InputError
from streamx_core.extras import require_extra
from streamx_core.learning.optimizers.obgd import compute_obgd_scale

require_extra("torch", "torch", needed_by="streamx_core.torch")

import torch  # noqa: E402
from torch.optim.optimizer import ParamsT  # noqa: E402

_HYPERPARAMETER_RANGES = {"lr": (0, math.inf), "gamma": (0, 1), "lam": (0, 1), "kappa": (0, math.inf)}


class ObGD(torch.optim.Optimizer):
    """Overshooting-bounded gradient descent with eligibility traces (Elsayed, Vasan and Mahmood, 2024).

        z ← γλ·z + g,   scale = min(1/(α·κ·max(|δ|, 1)·‖z‖₁), 1),   w ← w − α·scale·δ·z

    As with torch's optimizers, g is the gradient of a loss: call `backward` on −v(s), or on
    −log π(a|s). With `maximize`, call it on v(s) or log π(a|s). `lr` is α. The bound covers all parameter groups.
    """

    last_signals: Mapping[str, float] = MappingProxyType({})
    """The last step's `scale`, `trace_l1` and `update_l1`."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1.0,
        gamma: float = 0.99,
        lam: float = 0.8,
        kappa: float = 2.0,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, {"lr": lr, "gamma": gamma, "lam": lam, "kappa": kappa, "maximize": maximize})

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        for name, (minimum, maximum) in _HYPERPARAMETER_RANGES.items():
            value = param_group.get(name, self.defaults[name])
            if not (minimum <= value <= maximum and math.isfinite(value)):
                raise InputError(f"{name}: expected a value from {minimum} to {maximum}, not {value}")
        super().add_param_group(param_group)

    @torch.no_grad()
    def step(self, delta: float | torch.Tensor, reset: bool = False) -> float:  # type: ignore[override]
        """Update from the TD error `delta`, and return the scale. With `reset`, zero the traces afterwards.

        A δ or gradient that is not finite raises `InputError`, and changes nothing.
        """
        delta, updates = float(delta), []
        trace_l1 = step_l1 = weighted_l1 = 0.0
        for group in self.param_groups:
            parameters = [p for p in group["params"] if p.grad is not None or "trace" in self.state[p]]
            if parameters:
                traces = [self._compute_next_trace(p, group["gamma"] * group["lam"]) for p in parameters]
                norm = float(torch.nn.utils.get_total_norm(traces, 1))
                trace_l1, step_l1 = trace_l1 + norm, step_l1 + group["lr"] * norm
                weighted_l1 += group["lr"] * group["kappa"] * norm
                updates.append((group, parameters, traces))
        if not math.isfinite(delta + weighted_l1):
            raise InputError(
                f"{'a gradient' if math.isfinite(delta) else 'delta'}: expected finite values, not NaN or infinity"
            )

        # Each group's α and κ are already in `weighted_l1`.
        scale = compute_obgd_scale(delta, weighted_l1, alpha=1.0, kappa=1.0)
        for group, parameters, traces in updates:
            step = group["lr"] * scale * (delta if group["maximize"] else -delta)
            for parameter, trace in zip(parameters, traces, strict=True):
                parameter.add_(trace, alpha=step)
                self.state[parameter]["trace"] = trace
        self.last_signals = {"scale": scale, "trace_l1": trace_l1, "update_l1": scale * abs(delta) * step_l1}
        if reset:
            self.reset_traces()
        return scale

    def reset_traces(self) -> None:
        self.state.clear()

    def _compute_next_trace(self, parameter: torch.Tensor, decay: float) -> torch.Tensor:
        trace: torch.Tensor | None = self.state[parameter].get("trace")
        gradient = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad.to_dense()
        return gradient.clone() if trace is None else gradient.add(trace, alpha=decay)
