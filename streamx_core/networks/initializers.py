"""Weight initializers. A layer's shape is (units, fan-in)."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from streamx_core.compiled.struct import Doubles, Floats
from streamx_core.config.agent_config import Init

Shape = tuple[int, int]

_SPARSITY, _OVERALL_DENSITY = 0.9, 0.05


def initialize_weights(kind: Init, layers: Sequence[Floats], rng: np.random.Generator) -> None:
    """Fill all of an agent's `layers` in place. The first axis of each indexes its units, as in torch."""
    shapes = [(len(layer), layer[0].size) for layer in layers]
    for layer, weights in zip(layers, _sample_layers(kind, shapes, rng), strict=True):
        layer[...] = weights.reshape(layer.shape)


def connect_layers(layers: Sequence[Floats], rng: np.random.Generator) -> None:
    """If several of a network's `layers` are all zero, give each unit of those after the first layer one weight.

    One such layer learns. With two, each blocks the other's gradient, and the network stays a constant function.
    """
    if sum(not layer.any() for layer in layers) > 1:
        for layer in filter(lambda layer: not layer.any(), layers[1:]):
            shape = len(layer), layer[0].size
            layer[...] = sample_sparse(shape, 1 - 1.5 / shape[1], rng).reshape(layer.shape)


def _sample_layers(kind: Init, shapes: Sequence[Shape], rng: np.random.Generator) -> Iterator[Doubles]:
    if kind == "orthogonal":
        return (sample_orthogonal(shape, rng) for shape in shapes)
    if kind == "erdos-renyi":
        return (
            sample_sparse(shape, 1 - density, rng)
            for shape, density in zip(shapes, compute_densities(shapes), strict=True)
        )
    return (sample_sparse(shape, _SPARSITY if kind == "sparse" else 0.0, rng) for shape in shapes)


def sample_sparse(shape: Shape, sparsity: float, rng: np.random.Generator) -> Doubles:
    """SparseInit: uniform in ±1/√fan_in, with ⌈sparsity·fan_in⌉ of each unit's weights zero."""
    fan_in = shape[1]
    weights = rng.uniform(-1, 1, shape) / math.sqrt(fan_in)
    is_zero = np.broadcast_to(np.arange(fan_in) < math.ceil(sparsity * fan_in), shape)
    weights[rng.permuted(is_zero, axis=1)] = 0
    return weights


def compute_densities(shapes: Sequence[Shape]) -> Doubles:
    """Return densities proportional to (fan_in + fan_out)/(fan_in·fan_out), redistributing any excess over 1."""
    sizes, sums = np.prod(shapes, axis=1), np.sum(shapes, axis=1)
    is_dense = np.zeros(len(shapes), bool)
    while True:
        remaining_count = _OVERALL_DENSITY * sizes.sum() - sizes[is_dense].sum()
        density: Doubles = np.where(is_dense, 1.0, remaining_count / sums[~is_dense].sum() * sums / sizes)
        if density.max() <= 1:
            return density
        is_dense |= density > 1


def sample_orthogonal(shape: Shape, rng: np.random.Generator) -> Doubles:
    """Orthonormal rows, or columns if there are fewer of those (Saxe, McClelland and Ganguli, 2014)."""
    # The number of threads could change the last bits.
    with threadpool_limits(1, "blas"):
        q, r = np.linalg.qr(rng.normal(size=(max(shape), min(shape))))
    weights: Doubles = q * np.sign(np.diag(r))
    return weights if shape[0] >= shape[1] else weights.T
