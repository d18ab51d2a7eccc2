"""A hidden layer's nonlinearity: LeakyReLU, optionally with LayerNorm before it or L2 normalization after it."""

from collections.abc import Sequence

import numpy as np

from streamx_core.compiled.struct import Constant, Doubles, Floats, Struct
from streamx_core.config.agent_config import Normalization
from streamx_core.networks.vectors import fma, get_register_lanes, load, store, sum_lanes, where_positive, zeros

LAYER_NORM_EPSILON = np.float32(1e-5)
NEGATIVE_SLOPE = np.float32(0.01)
_ONE = np.float32(1.0)
# Sparse initialization can make a layer's output all zero.
MIN_NORM = np.float32(1e-8)

PLAIN, LAYER_NORM, UNIT_LENGTH = range(3)


def get_layer_kinds(normalization: Normalization, hidden: Sequence[int]) -> list[int]:
    kinds = [LAYER_NORM if normalization == "layer" else PLAIN] * len(hidden)
    return [*kinds[:-1], UNIT_LENGTH] if normalization == "penultimate" and hidden else kinds


class LayerUnits(Struct):
    """A layer's kind and width, padded with zeros to a whole number of SIMD vectors. `mask` is 0 on the padding."""

    width: Constant
    padded_width: Constant
    lanes: Constant
    wide_lanes: Constant

    def __init__(self, width: int, kind: int = PLAIN) -> None:
        # A field, not a constant, so that an ablation needs no compilation.
        self.kind = kind
        multiple = 16 if width <= 16 else 32 if width <= 96 else 64
        self.width = width
        self.padded_width = width + -width % multiple
        largest_divisor = self.padded_width & -self.padded_width
        # Loops with many running sums use the shorter vectors, to stay within the registers.
        self.lanes = min(largest_divisor, get_register_lanes() // 2)
        self.wide_lanes = min(largest_divisor, get_register_lanes())
        self.mask = (np.arange(self.padded_width) < width).astype(np.float32)

    def activate_rows(self, rows: Doubles) -> Doubles:
        """Return `LayerActivation.activate` of each of `rows`, computed with NumPy."""
        if self.kind == LAYER_NORM:
            rows = rows - rows.mean(axis=1, keepdims=True)
            rows /= np.sqrt((rows**2).mean(axis=1, keepdims=True) + LAYER_NORM_EPSILON)
        rows = np.where(rows > 0, rows, rows * NEGATIVE_SLOPE)
        if self.kind == UNIT_LENGTH:
            rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), MIN_NORM)
        return rows


class LayerActivation(Struct):
    """One layer's values for one input."""

    def __init__(self, units: LayerUnits) -> None:
        self.pre_activation = np.zeros(units.padded_width, np.float32)
        """The input of LeakyReLU."""
        self.output = np.zeros(units.padded_width, np.float32)
        self.inverse_norm = np.float32(0)

    def activate(self, units: LayerUnits) -> None:
        """Apply the nonlinearity in place to `output`, which holds the result of the linear map."""
        if units.kind == LAYER_NORM:
            self._apply_layer_norm_and_leaky_relu(units)
            return
        squares = zeros(units.lanes)
        for offset in range(0, units.padded_width, units.lanes):
            value = load(self.output, offset, units.lanes)
            output = where_positive(value, value, value * NEGATIVE_SLOPE)
            squares = fma(output, output, squares)
            store(self.pre_activation, offset, value)
            store(self.output, offset, output)
        if units.kind == UNIT_LENGTH:
            self.inverse_norm = _ONE / max(np.sqrt(sum_lanes(squares)), MIN_NORM)
            for offset in range(0, units.padded_width, units.lanes):
                store(self.output, offset, load(self.output, offset, units.lanes) * self.inverse_norm)

    def _apply_layer_norm_and_leaky_relu(self, units: LayerUnits) -> None:
        inverse_width = np.float32(1 / units.width)
        sums = zeros(units.lanes)
        for offset in range(0, units.padded_width, units.lanes):
            sums += load(self.output, offset, units.lanes)
        mean = sum_lanes(sums) * inverse_width

        squares = zeros(units.lanes)
        for offset in range(0, units.padded_width, units.lanes):
            centered = load(self.output, offset, units.lanes) - mean
            if units.padded_width > units.width:
                centered = centered * load(units.mask, offset, units.lanes)
            squares = fma(centered, centered, squares)
            store(self.pre_activation, offset, centered)
        inverse_norm = _ONE / np.sqrt(sum_lanes(squares) * inverse_width + LAYER_NORM_EPSILON)

        self.inverse_norm = inverse_norm
        for offset in range(0, units.padded_width, units.lanes):
            pre_activation = load(self.pre_activation, offset, units.lanes) * inverse_norm
            store(self.pre_activation, offset, pre_activation)
            store(self.output, offset, where_positive(pre_activation, pre_activation, pre_activation * NEGATIVE_SLOPE))

    def backpropagate(self, units: LayerUnits, gradient: Floats) -> None:
        """Convert `gradient` in place, from one at the layer's output to one at the result of the linear map."""
        if units.kind == UNIT_LENGTH:
            self._apply_unit_length_jacobian(units, gradient)
        self._apply_leaky_relu_jacobian(units, gradient)
        if units.kind == LAYER_NORM:
            self._apply_layer_norm_jacobian(units, gradient)

    def propagate_tangent(self, units: LayerUnits, tangent: Floats) -> None:
        """Convert `tangent` in place, from a derivative of the linear map's result to one of the layer's output."""
        if units.kind == LAYER_NORM:
            self._apply_layer_norm_jacobian(units, tangent)
        self._apply_leaky_relu_jacobian(units, tangent)
        if units.kind == UNIT_LENGTH:
            self._apply_unit_length_jacobian(units, tangent)

    def copy_from(self, units: LayerUnits, other: LayerActivation) -> None:
        self.inverse_norm = other.inverse_norm
        for offset in range(0, units.padded_width, units.lanes):
            store(self.pre_activation, offset, load(other.pre_activation, offset, units.lanes))
            store(self.output, offset, load(other.output, offset, units.lanes))

    def _apply_leaky_relu_jacobian(self, units: LayerUnits, vector: Floats) -> None:
        for offset in range(0, units.padded_width, units.lanes):
            value = load(vector, offset, units.lanes)
            store(
                vector,
                offset,
                where_positive(load(self.pre_activation, offset, units.lanes), value, value * NEGATIVE_SLOPE),
            )

    def _apply_unit_length_jacobian(self, units: LayerUnits, vector: Floats) -> None:
        """c ← (c − y·(y·c))/‖h‖, for c = `vector` and y = h/‖h‖. The Jacobian is symmetric."""
        products = zeros(units.lanes)
        for offset in range(0, units.padded_width, units.lanes):
            products = fma(load(vector, offset, units.lanes), load(self.output, offset, units.lanes), products)
        projection = sum_lanes(products)
        for offset in range(0, units.padded_width, units.lanes):
            value = fma(load(self.output, offset, units.lanes), -projection, load(vector, offset, units.lanes))
            store(vector, offset, value * self.inverse_norm)

    def _apply_layer_norm_jacobian(self, units: LayerUnits, vector: Floats) -> None:
        """c ← (c − mean c − x̂·mean(c·x̂))/σ, for c = `vector`. The Jacobian is symmetric."""
        sums, products = zeros(units.lanes), zeros(units.lanes)
        for offset in range(0, units.padded_width, units.lanes):
            value = load(vector, offset, units.lanes)
            sums += value
            products = fma(value, load(self.pre_activation, offset, units.lanes), products)
        inverse_width = np.float32(1 / units.width)
        mean, projection = sum_lanes(sums) * inverse_width, sum_lanes(products) * inverse_width
        for offset in range(0, units.padded_width, units.lanes):
            value = fma(
                load(self.pre_activation, offset, units.lanes), -projection, load(vector, offset, units.lanes) - mean
            )
            if units.padded_width > units.width:
                value = value * load(units.mask, offset, units.lanes)
            store(vector, offset, value * self.inverse_norm)
