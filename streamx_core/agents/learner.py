"""Learners: a network with its eligibility trace z and its optimizer, in the role of actor or critic."""

import math
from typing import Any

import numpy as np

from streamx_core.compiled.hooks import Hooks
from streamx_core.compiled.struct import Arrays, Floats, Struct
from streamx_core.diagnostics.trace_memory import TraceMemory
from streamx_core.learning.targets import argmax
from streamx_core.learning.xi import estimate_xi, measure_xi
from streamx_core.networks.network import FROM_FORWARD_PASS, FROM_MEASURED_PASS, Network

# The index of the only output of a critic v(s) or q(s, a).
VALUE_OUTPUT = 0
# As a `next_output`: the target is the maximum over all outputs at s′.
MAX_OUTPUT = -1
# As a `decay`: the trace is replaced by the new gradient.
NO_TRACE = 0.0

# As the optimizer's δ, when a gradient is ascended directly and not weighted by a TD error.
UNIT_ERROR = 1.0

_UNIT_GAIN = 1.0
_MAX_TRIALS = 40


class WeightUpdate(Struct):
    """What a learner and its optimizer exchange on one step. Δw = `coefficient`·direction."""

    def __init__(self) -> None:
        self.td_error = 0.0
        self.direction_l1 = 0.0
        self.coefficient = 0.0
        self.step_size = 0.0
        """`coefficient`/`td_error`: the α that is actually used."""
        self.xi = self.xi_estimate = self.updated_delta = 0.0
        """A critic's measurements of the update, or of a trial of it."""

    def get_l1_norm(self) -> float:
        """Return ‖Δw‖₁."""
        return abs(self.coefficient) * self.direction_l1


class Learner(Struct):
    """Updates `network` in two stages: z ← decay·z + gradient, and then the optimizer's step along δ·z.

    The optimizer is compiled separately. `OptimizerSlot` sets the hooks that call it, and the flags that it needs.
    """

    def __init__(self, network: Network) -> None:
        self.weights_frozen = self.trace_frozen = self.keeps_gradient = False
        self.follows_trace = True
        """Whether the update's direction is the trace z itself, which is not copied, or the array `direction`."""
        self.trace_l1 = self.trace_old_share = 0.0
        self.update = WeightUpdate()
        self.compute_step, self.review_step = Hooks(), Hooks()
        self.network = network
        self.direction, self.gradient = np.zeros((2, len(network.weights)), np.float32)
        self.trace_memory = TraceMemory(len(network.weights))

    def accumulate_trace(self, decay: float) -> None:
        """z ← decay·z + ∇f(s), where `network.output_gradient` holds the gradient of f with respect to the outputs."""
        network, keeps_gradient = self.network, self.keeps_gradient
        # One call serves both cases, as calls are inlined.
        if keeps_gradient or not self.trace_frozen:
            target = self.gradient if keeps_gradient else network.trace
            self.trace_l1 = network.accumulate_gradient(target, 0.0 if keeps_gradient else decay)
        if self.trace_frozen:
            self.trace_l1 = network.compute_l1_norm(network.trace)
        elif keeps_gradient:
            self.trace_l1 = network.add_scaled(network.trace, decay, 1.0, self.gradient)
        self.trace_memory.apply_decay(1.0 if self.trace_frozen else decay)
        self.trace_old_share = self.trace_memory.compute_old_share(network)

    def clear_trace(self) -> None:
        """z ← 0, unless the trace is frozen."""
        if not self.trace_frozen:
            self.network.trace.fill(0)
            self.trace_memory.clear()

    def get_state_views(self, name: str = "") -> Arrays:
        """Each key starts with the part that commands use to select it."""
        return self.network.get_state_views(name) | self.trace_memory.get_state_views(f"diagnostics.{name}_trace")

    def _run_optimizer(self, error: float, trace_l1: float) -> None:
        self.update.td_error, self.update.direction_l1 = error, trace_l1
        self.compute_step.call()

    def _cancel_update_if_frozen(self) -> None:
        # After a torch module has raised, its gradient is invalid and must not reach the weights.
        if self.weights_frozen or self.network.has_failed():
            self.update.step_size = self.update.coefficient = 0.0


class Actor(Learner):
    """The learner of a policy's parameters."""

    def update_weights_and_forward_next(self, delta: float, next_features: Floats) -> None:
        """Take the optimizer's step along `delta`·z, and compute `network.next_outputs` with the new weights.

        The two are fused, so that the weights are read from memory once.
        """
        network, update = self.network, self.update
        self._run_optimizer(delta, self.trace_l1)
        self._cancel_update_if_frozen()
        direction = network.trace if self.follows_trace else self.direction
        network.update_weights_and_forward_next(direction, update.coefficient, next_features)

    def advance_state(self) -> None:
        """Make s′ the current state. Call it after `update_weights_and_forward_next`."""
        self.network.advance_state(FROM_FORWARD_PASS)

    def is_finite(self) -> bool:
        return math.isfinite(self.trace_l1 + self.network.outputs[0]) and not self.network.has_failed()


class Critic(Learner):
    """The learner of a value function. It measures ξ, the fraction of δ that each update removes."""

    def __init__(self, network: Network) -> None:
        super().__init__(network)
        self.output_index = 0
        self.value = 0.0

    def accumulate_value_trace(self, output_index: int, decay: float) -> None:
        """z ← decay·z + ∇v(s), where v is the output at `output_index`."""
        for i in range(len(self.network.outputs)):
            self.network.output_gradient[i] = i == output_index
        self.output_index, self.value = output_index, self.network.outputs[output_index]
        self.accumulate_trace(decay)

    def update_weights_and_measure_xi(self, delta: float, discount: float, next_output: int) -> None:
        """Take the optimizer's step along `delta`·z, and measure ξ by evaluating s and s′ with the new weights.

        `discount` and `next_output` are the γ′ and the output at s′ in the target of `delta`. The last
        `network.forward_next` must have been for s′.
        """
        self.update_and_measure_with_gain(delta, discount, next_output, _UNIT_GAIN)

    def update_and_measure_with_gain(self, delta: float, discount: float, next_output: int, gain: float) -> None:
        """Like `update_weights_and_measure_xi`, but the optimizer is given the error `gain`·`delta`."""
        self._run_optimizer(gain * delta, self.trace_l1)
        self._apply_update(delta, discount, next_output, gain)

    def ascend_and_measure_xi(self, ascent: Floats, delta: float, discount: float, next_output: int) -> None:
        """Like `update_weights_and_measure_xi`, but step along `ascent`, which is shaped like the weights.

        The optimizer is given `ascent` as its trace, and an error of 1.
        """
        network = self.network
        network.swap_arrays(network.trace, ascent)
        self._run_optimizer(UNIT_ERROR, network.compute_l1_norm(network.trace))
        self._apply_update(delta, discount, next_output, 1 / delta if delta != 0 else 0.0)
        network.swap_arrays(network.trace, ascent)

    def advance_state(self) -> None:
        """Make s′ the current state. Call it after `update_weights_and_measure_xi`."""
        self.network.advance_state(FROM_MEASURED_PASS)

    def is_finite(self) -> bool:
        return math.isfinite(self.trace_l1 + self.update.updated_delta) and not self.network.has_failed()

    def record_signals(self, signals: Any, is_sample_step: bool) -> None:
        update = self.update
        signals.value, signals.xi, signals.xi_estimate = self.value, update.xi, update.xi_estimate
        signals.critic_update_l1, signals.critic_trace_l1 = update.get_l1_norm(), self.trace_l1
        signals.critic_trace_old_share = self.trace_old_share
        signals.critic_weight_l2 = self.network.compute_weight_l2() if is_sample_step else math.nan

    def _apply_update(self, delta: float, discount: float, next_output: int, gain: float) -> None:
        # An optimizer that reviews steps first tries them in `gradient`, which is no longer needed. Trials and the
        # update share one call, as calls are inlined.
        trials_left = _MAX_TRIALS if self.review_step.count else 0
        while True:
            if trials_left == 0:
                self._cancel_update_if_frozen()
            new_weights = self.gradient if trials_left else self.network.weights
            self._write_and_measure(delta, discount, next_output, gain, new_weights)
            if trials_left == 0:
                break
            trials_left = 0 if self.review_step.call() else trials_left - 1

    def _write_and_measure(
        self, delta: float, discount: float, next_output: int, gain: float, new_weights: Floats
    ) -> None:
        """Write w + Δw to `new_weights`, and compute `updated_delta`, `xi` and `xi_estimate` for them."""
        network, update = self.network, self.update
        target_index = argmax(network.next_outputs) if next_output == MAX_OUTPUT else next_output
        direction = network.trace if self.follows_trace else self.direction
        network.update_weights_and_measure_xi(
            direction, update.coefficient, new_weights, self.output_index, target_index
        )
        updated_index = argmax(network.updated_next_outputs) if next_output == MAX_OUTPUT else next_output
        target_change = np.float64(network.updated_next_outputs[updated_index]) - network.next_outputs[target_index]
        value_change = network.updated_outputs[self.output_index] - self.value
        update.updated_delta = delta + discount * target_change - value_change
        update.xi = measure_xi(delta, update.updated_delta, self.value)
        update.xi_estimate = estimate_xi(
            gain * update.step_size, discount, network.directional_derivative, network.next_directional_derivative
        )
