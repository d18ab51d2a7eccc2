"""The layers of the compiled MLP. Each has a range of the flat parameter arrays, from `start` to `end`.

A step's time goes into reading weights and traces, so each method fuses as much as it can into one pass over them.
Every pass sums in the same order, so a forward pass gives the same bits whichever method computes it.
"""

import numpy as np

from streamx_core.compiled.lowering import jitable
from streamx_core.compiled.struct import Constant, Doubles, Floats, Struct
from streamx_core.config.signals import PROBE_STATES
from streamx_core.networks.activation import PLAIN, LayerActivation, LayerUnits
from streamx_core.networks.vectors import Vector, fma, load, store, sum_lanes, zeros

_MAX_UNBLOCKED_WIDTH, _BLOCK_ROWS = 128, 8


@jitable
def update_trace_vector(trace: Floats, offset: int, decay: np.float32, gradient: Vector) -> Vector:
    """Set z ← `decay`·z + `gradient` for one SIMD vector of `trace`, and return it."""
    result = fma(decay, load(trace, offset, gradient), gradient)
    store(trace, offset, result)
    return result


@jitable
def update_weight_vector(
    weights: Floats, offset: int, coefficient: np.float32, direction: Vector, new_weights: Floats
) -> Vector:
    """Write w + `coefficient`·`direction` for one SIMD vector to `new_weights`, which may be `weights`; return it."""
    result = fma(coefficient, direction, load(weights, offset, direction))
    store(new_weights, offset, result)
    return result


class InputLayer(Struct):
    """The base case of the recursion over layers. Its methods implement those of `Network` with the same names.

    Every layer holds its activations for s (`current`) and s′ (`next`), the same after an update (`updated_…`), and
    their derivatives along the update's direction (`…_tangent`).
    """

    depth: Constant
    end: Constant

    def __init__(self, width: int, kind: int = PLAIN, depth: int = 0, end: int = 0) -> None:
        self.depth, self.end = depth, end
        self.units = units = LayerUnits(width, kind)
        self.current, self.next = LayerActivation(units), LayerActivation(units)
        self.updated_current, self.updated_next = LayerActivation(units), LayerActivation(units)
        self.gradient = np.zeros(units.padded_width, np.float32)
        self.current_tangent, self.next_tangent = np.zeros_like(self.gradient), np.zeros_like(self.gradient)

    def set_next_input(self, features: Floats) -> None:
        for unit in range(self.units.width):
            self.next.output[unit] = features[unit]

    def forward_next(self, weights: Floats) -> None:
        pass

    def accumulate_trace(self, weights: Floats, trace: Floats, decay: np.float32) -> float:
        return 0.0

    def compute_input_gradient(self, weights: Floats, first_input: int, input_gradient: Floats) -> None:
        for i in range(len(input_gradient)):
            input_gradient[i] = self.gradient[first_input + i]

    def update_weights_and_forward_next(self, weights: Floats, direction: Floats, coefficient: np.float32) -> None:
        pass

    def update_weights_and_measure_xi(
        self, weights: Floats, direction: Floats, coefficient: np.float32, new_weights: Floats
    ) -> None:
        self.updated_current.copy_from(self.units, self.current)
        self.updated_next.copy_from(self.units, self.next)

    def advance_activations(self, from_measured_pass: bool) -> None:
        """Make the activations for s′ those for s."""
        self.current.copy_from(self.units, self.updated_next if from_measured_pass else self.next)

    def compute_outputs(self, weights: Floats, inputs: Doubles) -> Doubles:
        return inputs

    def get_parameter_views(self, flat: Floats) -> list[tuple[Floats, Floats]]:
        """Return the weight (out × in) and bias of each layer up to this one, as views of `flat`."""
        return []

    def record_activations(self, row: int) -> None:
        pass

    def get_activations(self) -> list[Floats]:
        return []


class HiddenLayer(InputLayer):
    """A linear map and its activation. Its parameters are a row of biases, then a row of weights for each input."""

    start: Constant
    row_count: Constant
    block_rows: Constant

    def __init__(self, below: InputLayer, width: int, kind: int) -> None:
        self.start, self.row_count = below.end, below.units.width
        super().__init__(
            width, kind, below.depth + 1, self.start + (1 + self.row_count) * LayerUnits(width).padded_width
        )
        # A pass goes down the rows, one vector of columns at a time. With long rows that stride would defeat the
        # prefetcher, so it completes one block of rows before it starts the next.
        self.block_rows = self.row_count if self.units.padded_width <= _MAX_UNBLOCKED_WIDTH else _BLOCK_ROWS
        self.below = below
        self.recorded_activations = np.zeros((PROBE_STATES, self.units.padded_width), np.float32)

    def _get_offset(self, row: int, column: int) -> int:
        return self.start + (1 + row) * self.units.padded_width + column

    def set_next_input(self, features: Floats) -> None:
        self.below.set_next_input(features)

    def forward_next(self, weights: Floats) -> None:
        self.below.forward_next(weights)
        lanes, inputs, outputs = self.units.wide_lanes, self.below.next.output, self.next.output
        for column in range(0, self.units.padded_width, lanes):
            store(outputs, column, load(weights, self.start + column, lanes))
        for first_row in range(0, self.row_count, self.block_rows):
            for column in range(0, self.units.padded_width, lanes):
                result = load(outputs, column, lanes)
                for row in range(first_row, min(first_row + self.block_rows, self.row_count)):
                    result = fma(inputs[row], load(weights, self._get_offset(row, column), lanes), result)
                store(outputs, column, result)
        self.next.activate(self.units)

    def accumulate_trace(self, weights: Floats, trace: Floats, decay: np.float32) -> float:
        """Backpropagate `gradient` into `trace`, and return the trace's L1 norm over this layer and those below."""
        self.current.backpropagate(self.units, self.gradient)
        lanes, inputs = self.units.lanes, self.below.current.output
        norm = zeros(lanes)
        for column in range(0, self.units.padded_width, lanes):
            norm += abs(update_trace_vector(trace, self.start + column, decay, load(self.gradient, column, lanes)))
        # Last row first: the previous pass ended there, so those rows are still in the nearest cache.
        for row in range(self.row_count - 1, -1, -1):
            below_gradient = zeros(lanes)
            for column in range(0, self.units.padded_width, lanes):
                offset, gradient = self._get_offset(row, column), load(self.gradient, column, lanes)
                norm += abs(update_trace_vector(trace, offset, decay, inputs[row] * gradient))
                below_gradient = fma(load(weights, offset, lanes), gradient, below_gradient)
            if self.below.depth > 0:
                self.below.gradient[row] = sum_lanes(below_gradient)
        return np.float64(sum_lanes(norm)) + self.below.accumulate_trace(weights, trace, decay)

    def compute_input_gradient(self, weights: Floats, first_input: int, input_gradient: Floats) -> None:
        """Backpropagate `gradient` through the `next` activations, to the inputs from `first_input` on."""
        self.next.backpropagate(self.units, self.gradient)
        lanes = self.units.lanes
        for row in range(self.row_count - 1, -1 if self.below.depth > 0 else first_input - 1, -1):
            below_gradient = zeros(lanes)
            for column in range(0, self.units.padded_width, lanes):
                below_gradient = fma(
                    load(weights, self._get_offset(row, column), lanes),
                    load(self.gradient, column, lanes),
                    below_gradient,
                )
            self.below.gradient[row] = sum_lanes(below_gradient)
        self.below.compute_input_gradient(weights, first_input, input_gradient)

    def update_weights_and_forward_next(self, weights: Floats, direction: Floats, coefficient: np.float32) -> None:
        """Update `weights`, and compute the `next` activations with the new values."""
        self.below.update_weights_and_forward_next(weights, direction, coefficient)
        lanes, inputs, outputs = self.units.wide_lanes, self.below.next.output, self.next.output
        for column in range(0, self.units.padded_width, lanes):
            offset = self.start + column
            store(
                outputs,
                column,
                update_weight_vector(weights, offset, coefficient, load(direction, offset, lanes), weights),
            )
        for first_row in range(0, self.row_count, self.block_rows):
            for column in range(0, self.units.padded_width, lanes):
                result = load(outputs, column, lanes)
                for row in range(first_row, min(first_row + self.block_rows, self.row_count)):
                    offset = self._get_offset(row, column)
                    result = fma(
                        inputs[row],
                        update_weight_vector(weights, offset, coefficient, load(direction, offset, lanes), weights),
                        result,
                    )
                store(outputs, column, result)
        self.next.activate(self.units)

    def update_weights_and_measure_xi(
        self, weights: Floats, direction: Floats, coefficient: np.float32, new_weights: Floats
    ) -> None:
        """Write `new_weights`. For s and s′, compute the tangents at `weights` and the activations at `new_weights`."""
        below, lanes = self.below, self.units.lanes
        below.update_weights_and_measure_xi(weights, direction, coefficient, new_weights)
        for column in range(0, self.units.padded_width, lanes):
            direction_vector = load(direction, self.start + column, lanes)
            new_vector = update_weight_vector(weights, self.start + column, coefficient, direction_vector, new_weights)
            self._store_sums(column, new_vector, new_vector, direction_vector, direction_vector)
        for first_row in range(0, self.row_count, self.block_rows):
            for column in range(0, self.units.padded_width, lanes):
                updated_current = load(self.updated_current.output, column, lanes)
                updated_next = load(self.updated_next.output, column, lanes)
                current_tangent = load(self.current_tangent, column, lanes)
                next_tangent = load(self.next_tangent, column, lanes)
                for row in range(first_row, min(first_row + self.block_rows, self.row_count)):
                    offset = self._get_offset(row, column)
                    direction_vector, old_vector = load(direction, offset, lanes), load(weights, offset, lanes)
                    new_vector = update_weight_vector(weights, offset, coefficient, direction_vector, new_weights)
                    updated_current = fma(below.updated_current.output[row], new_vector, updated_current)
                    updated_next = fma(below.updated_next.output[row], new_vector, updated_next)
                    current_tangent = fma(below.current.output[row], direction_vector, current_tangent)
                    next_tangent = fma(below.next.output[row], direction_vector, next_tangent)
                    if below.depth > 0:
                        current_tangent = fma(below.current_tangent[row], old_vector, current_tangent)
                        next_tangent = fma(below.next_tangent[row], old_vector, next_tangent)
                self._store_sums(column, updated_current, updated_next, current_tangent, next_tangent)
        self.updated_current.activate(self.units)
        self.updated_next.activate(self.units)
        self.current.propagate_tangent(self.units, self.current_tangent)
        self.next.propagate_tangent(self.units, self.next_tangent)

    def _store_sums(
        self, column: int, updated_current: Vector, updated_next: Vector, current_tangent: Vector, next_tangent: Vector
    ) -> None:
        store(self.updated_current.output, column, updated_current)
        store(self.updated_next.output, column, updated_next)
        store(self.current_tangent, column, current_tangent)
        store(self.next_tangent, column, next_tangent)

    def record_activations(self, row: int) -> None:
        self.below.record_activations(row)
        for column in range(0, self.units.padded_width, self.units.lanes):
            store(
                self.recorded_activations,
                row * self.units.padded_width + column,
                load(self.next.output, column, self.units.lanes),
            )

    def get_activations(self) -> list[Floats]:
        return [*self.below.get_activations(), self.recorded_activations[:, : self.units.width]]

    def advance_activations(self, from_measured_pass: bool) -> None:
        self.below.advance_activations(from_measured_pass)
        self.current.copy_from(self.units, self.updated_next if from_measured_pass else self.next)

    def compute_outputs(self, weights: Floats, inputs: Doubles) -> Doubles:
        weight, bias = self.get_parameter_views(weights)[-1]
        return self.units.activate_rows(self.below.compute_outputs(weights, inputs) @ weight.T + bias)

    def get_parameter_views(self, flat: Floats) -> list[tuple[Floats, Floats]]:
        table = flat[self.start : self.end].reshape(1 + self.row_count, -1)[:, : self.units.width]
        return [*self.below.get_parameter_views(flat), (table[1:].T, table[0])]


class OutputLayer(Struct):
    """The final linear layer. It has few outputs, so its parameters are a row of weights for each, then the biases."""

    output_count: Constant
    start: Constant
    bias_start: Constant
    end: Constant
    padded_width: Constant
    lanes: Constant

    def __init__(self, below: InputLayer, output_count: int) -> None:
        self.output_count = output_count
        self.start = below.end
        self.padded_width = below.units.padded_width
        self.lanes = below.units.lanes
        self.bias_start = self.start + output_count * self.padded_width
        self.end = self.bias_start + output_count

    def _get_offset(self, output: int, column: int) -> int:
        return self.start + output * self.padded_width + column

    def _multiply_row(self, flat: Floats, output: int, inputs: Floats) -> Vector:
        products = zeros(self.lanes)
        for column in range(0, self.padded_width, self.lanes):
            products = fma(
                load(flat, self._get_offset(output, column), self.lanes), load(inputs, column, self.lanes), products
            )
        return products

    def forward(self, weights: Floats, inputs: Floats, outputs: Floats) -> None:
        for output in range(self.output_count):
            outputs[output] = sum_lanes(self._multiply_row(weights, output, inputs)) + weights[self.bias_start + output]

    def compute_directional_derivative(
        self, weights: Floats, direction: Floats, inputs: Floats, tangent: Floats, output: int
    ) -> float:
        products = self._multiply_row(direction, output, inputs) + self._multiply_row(weights, output, tangent)
        return np.float64(sum_lanes(products) + direction[self.bias_start + output])

    def accumulate_trace(
        self, weights: Floats, trace: Floats, decay: np.float32, gradient: Floats, below: InputLayer
    ) -> float:
        norm, bias_norm = zeros(self.lanes), 0.0
        for column in range(0, self.padded_width, self.lanes):
            inputs, below_gradient = load(below.current.output, column, self.lanes), zeros(self.lanes)
            for output in range(self.output_count):
                offset = self._get_offset(output, column)
                norm += abs(update_trace_vector(trace, offset, decay, gradient[output] * inputs))
                below_gradient = fma(gradient[output], load(weights, offset, self.lanes), below_gradient)
            store(below.gradient, column, below_gradient)
        for output in range(self.output_count):
            offset = self.bias_start + output
            trace[offset] = decay * trace[offset] + gradient[output]
            bias_norm += abs(trace[offset])
        return bias_norm + np.float64(sum_lanes(norm))

    def backpropagate_first_output(self, weights: Floats, below: InputLayer) -> None:
        for column in range(0, self.padded_width, self.lanes):
            store(below.gradient, column, load(weights, self._get_offset(0, column), self.lanes))

    def update_weights(self, weights: Floats, direction: Floats, coefficient: np.float32, new_weights: Floats) -> None:
        for offset in range(self.start, self.bias_start, self.lanes):
            update_weight_vector(weights, offset, coefficient, load(direction, offset, self.lanes), new_weights)
        for offset in range(self.bias_start, self.end):
            new_weights[offset] = weights[offset] + coefficient * direction[offset]

    def get_parameter_views(self, flat: Floats, input_count: int) -> tuple[Floats, Floats]:
        return flat[self.start : self.bias_start].reshape(self.output_count, -1)[:, :input_count], flat[
            self.bias_start : self.end
        ]
