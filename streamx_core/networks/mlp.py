"""The compiled multilayer perceptron."""

from collections.abc import Sequence

import numpy as np

from streamx_core.compiled.struct import Doubles, Floats
from streamx_core.config.agent_config import Normalization
from streamx_core.networks.activation import get_layer_kinds
from streamx_core.networks.layers import HiddenLayer, InputLayer, OutputLayer
from streamx_core.networks.network import Network


class MLP(Network):
    """`body` is the last hidden layer, whose methods recurse to the layers below it, and `head` is the output layer."""

    def __init__(
        self, input_count: int, hidden: Sequence[int], output_count: int, normalization: Normalization
    ) -> None:
        self.body = InputLayer(input_count)
        for width, kind in zip(hidden, get_layer_kinds(normalization, hidden), strict=True):
            self.body = HiddenLayer(self.body, width, kind)
        self.head = OutputLayer(self.body, output_count)
        super().__init__(self.head.end, output_count)

    def forward_next(self, features: Floats) -> None:
        self.body.set_next_input(features)
        self.body.forward_next(self.weights)
        self.head.forward(self.weights, self.body.next.output, self.next_outputs)

    def compute_input_gradient(self, first_input: int, gradient: Floats) -> None:
        self.head.backpropagate_first_output(self.weights, self.body)
        self.body.compute_input_gradient(self.weights, first_input, gradient)

    def accumulate_gradient(self, flat: Floats, decay: float) -> float:
        head_l1 = self.head.accumulate_trace(self.weights, flat, np.float32(decay), self.output_gradient, self.body)
        return head_l1 + self.body.accumulate_trace(self.weights, flat, np.float32(decay))

    def update_weights_and_forward_next(self, direction: Floats, coefficient: float, next_features: Floats) -> None:
        self.body.set_next_input(next_features)
        self.body.update_weights_and_forward_next(self.weights, direction, np.float32(coefficient))
        self.head.update_weights(self.weights, direction, np.float32(coefficient), self.weights)
        self.head.forward(self.weights, self.body.next.output, self.next_outputs)

    def update_weights_and_measure_xi(
        self, direction: Floats, coefficient: float, new_weights: Floats, output_index: int, next_output_index: int
    ) -> None:
        body, head, weights = self.body, self.head, self.weights
        body.update_weights_and_measure_xi(weights, direction, np.float32(coefficient), new_weights)
        self.directional_derivative = head.compute_directional_derivative(
            weights, direction, body.current.output, body.current_tangent, output_index
        )
        self.next_directional_derivative = head.compute_directional_derivative(
            weights, direction, body.next.output, body.next_tangent, next_output_index
        )
        head.update_weights(weights, direction, np.float32(coefficient), new_weights)
        head.forward(new_weights, body.updated_current.output, self.updated_outputs)
        head.forward(new_weights, body.updated_next.output, self.updated_next_outputs)

    def advance_activations(self, from_measured_pass: bool) -> None:
        self.body.advance_activations(from_measured_pass)

    def record_activations(self, features: Floats, row: int) -> None:
        self.forward_next(features)
        self.body.record_activations(row)

    def get_activations(self) -> list[Floats]:
        return self.body.get_activations()

    def compute_outputs(self, inputs: Doubles) -> Doubles:
        weight, bias = self.head.get_parameter_views(self.weights, self.body.units.width)
        return self.body.compute_outputs(self.weights, inputs) @ weight.T + bias

    def get_parameter_views(self, flat: Floats) -> dict[str, Floats]:
        layers = [*self.body.get_parameter_views(flat), self.head.get_parameter_views(flat, self.body.units.width)]
        return {
            f"{index}.{kind}": view
            for index, layer in enumerate(layers)
            for kind, view in zip(("weight", "bias"), layer, strict=True)
        }
