"""The interface between a learner and its network, which is either the compiled MLP or a torch module."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from streamx_core.compiled.lowering import jitable
from streamx_core.compiled.struct import Arrays, Doubles, Floats, Struct
from streamx_core.networks.vectors import fma, load, store, sum_lanes, zeros

# The arguments of `advance_state`.
FROM_FORWARD_PASS, FROM_MEASURED_PASS = False, True

_REDUCTION_LANES = 64


@jitable
def compute_dot(flat: Floats, other: Floats) -> float:
    """Return the dot product of two arrays with the layout of a network's `weights`."""
    products = zeros(_REDUCTION_LANES)
    for offset in range(0, len(flat), _REDUCTION_LANES):
        products = fma(load(flat, offset, _REDUCTION_LANES), load(other, offset, _REDUCTION_LANES), products)
    return np.float64(sum_lanes(products))


class Network(Struct):
    """A network with flat arrays of `weights` w and of their eligibility `trace` z.

    It keeps two forward passes: `outputs` for the current state s, at which gradients are taken, and `next_outputs`
    for one other input, usually s′. `advance_state` turns the second into the first, so s′ is not evaluated again.
    """

    def __init__(self, weight_count: int, output_count: int) -> None:
        self.outputs, self.next_outputs, self.output_gradient = np.zeros((3, output_count), np.float32)
        self.updated_outputs, self.updated_next_outputs = np.zeros((2, output_count), np.float32)
        self.directional_derivative = self.next_directional_derivative = 0.0
        self.weights, self.trace = np.zeros((2, weight_count + -weight_count % _REDUCTION_LANES), np.float32)

    def forward_current(self, features: Floats) -> None:
        """Compute `outputs` for `features`, which become s. It also overwrites `next_outputs`."""
        self.forward_next(features)
        self.advance_state(FROM_FORWARD_PASS)

    def forward_next(self, features: Floats) -> None:
        """Compute `next_outputs` for `features`. Entries beyond the network's input size are ignored."""
        raise NotImplementedError

    def compute_input_gradient(self, first_input: int, gradient: Floats) -> None:
        """Write to `gradient` that of output 0 with respect to the inputs from `first_input` on, in the last pass."""
        raise NotImplementedError

    def accumulate_gradient(self, flat: Floats, decay: float) -> float:
        """Backpropagate `output_gradient` at s to a gradient g, set `flat` ← `decay`·`flat` + g, and return ‖flat‖₁."""
        raise NotImplementedError

    def add_output_gradient(self, target: Floats, decay: float, factor: float, output_index: int) -> None:
        """Set `target` ← `decay`·`target` + `factor`·∇`outputs[output_index]`, at s."""
        for i in range(len(self.outputs)):
            self.output_gradient[i] = factor if i == output_index else 0.0
        self.accumulate_gradient(target, decay)

    def update_weights_and_forward_next(self, direction: Floats, coefficient: float, next_features: Floats) -> None:
        """Set w ← w + `coefficient`·`direction`, and compute `next_outputs` for `next_features` with the new w."""
        raise NotImplementedError

    def update_weights_and_measure_xi(
        self, direction: Floats, coefficient: float, new_weights: Floats, output_index: int, next_output_index: int
    ) -> None:
        """Write w + `coefficient`·`direction` to `new_weights`, which may be `weights`, and measure the effect.

        `updated_outputs` and `updated_next_outputs` become the outputs for s and s′ with `new_weights`.
        `directional_derivative` and `next_directional_derivative` become the derivatives along `direction`, at the old
        w, of `outputs[output_index]` and `next_outputs[next_output_index]`.
        """
        raise NotImplementedError

    def advance_state(self, from_measured_pass: bool) -> None:
        """Make s′ the current state, with the forward pass that was last made for it."""
        self.advance_activations(from_measured_pass)
        for i in range(len(self.outputs)):
            self.outputs[i] = self.updated_next_outputs[i] if from_measured_pass else self.next_outputs[i]

    def advance_activations(self, from_measured_pass: bool) -> None:
        """Do the part of `advance_state` that concerns the hidden layers."""
        raise NotImplementedError

    def record_activations(self, features: Floats, row: int) -> None:
        """Store the hidden layers' outputs for `features` in `row` of `get_activations()`. Call it between steps."""
        raise NotImplementedError

    def get_activations(self) -> list[Floats]:
        """Return the recorded activations of each hidden layer, as states × units."""
        raise NotImplementedError

    def compute_outputs(self, inputs: Doubles) -> Doubles:
        """Return the outputs for each row of `inputs`. It runs in Python, and changes no field."""
        raise NotImplementedError

    def has_failed(self) -> bool:
        """Return whether a torch module has raised during the current kernel call."""
        return False

    def wrap_kernel[F: Callable[..., Any]](self, kernel: F) -> F:
        """Return the function to call in place of a `kernel` that runs this network."""
        return kernel

    def estimate_cost(self) -> int:
        """Return the approximate time of a step, as the weight count of a compiled network that takes as long."""
        return len(self.weights)

    def get_parameter_views(self, flat: Floats) -> dict[str, Floats]:
        """Return views of `flat`, an array with the layout of `weights`, named and shaped as torch's parameters."""
        raise NotImplementedError

    def find_gains(self) -> set[str]:
        """Return the names of the parameters that scale elementwise, and so are not initialized as weight matrices."""
        return set()

    def compute_l1_norm(self, flat: Floats) -> float:
        return self.compute_l1_distance(flat, flat, 0.0)

    def compute_l1_distance(self, flat: Floats, other: Floats, factor: float) -> float:
        """Return ‖flat − factor·other‖₁, for arrays with the layout of `weights`."""
        lanes = _REDUCTION_LANES
        sums = zeros(lanes)
        for offset in range(0, len(self.weights), lanes):
            sums += abs(fma(-factor, load(other, offset, lanes), load(flat, offset, lanes)))
        return np.float64(sum_lanes(sums))

    def add_scaled(self, target: Floats, decay: float, factor: float, source: Floats) -> float:
        """Set `target` ← `decay`·`target` + `factor`·`source`, and return ‖target‖₁."""
        lanes = _REDUCTION_LANES
        sums = zeros(lanes)
        for offset in range(0, len(self.weights), lanes):
            result = fma(decay, load(target, offset, lanes), factor * load(source, offset, lanes))
            store(target, offset, result)
            sums += abs(result)
        return np.float64(sum_lanes(sums))

    def swap_arrays(self, flat: Floats, other: Floats) -> None:
        for i in range(len(self.weights)):
            flat[i], other[i] = other[i], flat[i]

    def compute_weight_l2(self) -> float:
        return math.sqrt(compute_dot(self.weights, self.weights))

    def get_state_views(self, name: str = "") -> Arrays:
        return {
            f"{prefix}.{parameter}": view
            for prefix, flat in ((name, self.weights), (f"{name}_trace", self.trace))
            for parameter, view in self.get_parameter_views(flat).items()
        }
