"""Commands that restore a network's plasticity."""

import math
from typing import Literal

import numpy as np

from streamx_core.agents.state_commands import Activations, register_command
from streamx_core.agents.state_keys import list_companion_keys, list_layers, select_weights
from streamx_core.compiled.struct import Arrays
from streamx_core.config.commands import LAYERS_DESCRIPTION
from streamx_core.definitions.declarations import Hyperparameter
from streamx_core.errors import InputError

Networks = tuple[Literal["actor", "critic"], ...]

_PARTS = Hyperparameter(("actor", "critic"), "The networks to change.")
_LAYERS = Hyperparameter(None, LAYERS_DESCRIPTION)


@register_command("shrink_perturb")
def shrink_perturb(
    state: Arrays,
    rng: np.random.Generator,
    *,
    shrink: float = Hyperparameter(0.9, "p, the factor on each weight.", minimum=0, maximum=1),
    noise: float = Hyperparameter(0.01, "σ, the standard deviation of the noise.", minimum=0, maximum=1e6),
    parts: Networks = _PARTS,
    layers: tuple[int, ...] | None = _LAYERS,
) -> None:
    """Shrink and perturb the weights and biases: w ← p·w + σ·N(0, 1) (Ash and Adams, 2020)."""
    for key in select_weights(state, parts, layers):
        state[key] = shrink * state[key] + noise * rng.standard_normal(state[key].shape)


@register_command("clip_weights")
def clip_weights(
    state: Arrays,
    rng: np.random.Generator,
    *,
    bound: float = Hyperparameter(3.0, "k, as a multiple of the range of the initial weights.", above=0, maximum=1e6),
    parts: Networks = _PARTS,
    layers: tuple[int, ...] | None = _LAYERS,
) -> None:
    """Clip each layer's weights and biases to ±k/√fan_in (Elsayed, Lan, Lyle and Mahmood, 2024)."""
    for key in select_weights(state, parts, layers):
        weight = state.get(f"{key.rpartition('.')[0]}.weight", state[key])
        # A layer with no weight matrix, such as a LayerNorm with a gain, has no fan-in.
        if weight.ndim > 1:
            limit = bound / math.sqrt(weight[0].size)
            state[key] = np.clip(state[key], -limit, limit)


@register_command("recycle_units")
def recycle_units(
    state: Arrays,
    rng: np.random.Generator,
    activations: Activations,
    *,
    threshold: float = Hyperparameter(
        0.01, "τ. A unit is dormant if its mean |activation| is at most τ times its layer's.", minimum=0, maximum=1
    ),
    parts: Networks = _PARTS,
) -> None:
    """Redraw the incoming weights of dormant units, and zero their outgoing weights (ReDo; Sokar et al., 2023)."""
    for network in filter(activations.__contains__, parts):
        layers, hidden_layers = list(list_layers(state)[network]), activations[network]
        shapes: list[tuple[int, ...]] = [
            getattr(state.get(f"{network}.{layer}.weight"), "shape", ()) for layer in layers
        ]
        widths = [values.shape[1] for values in hidden_layers]
        if [shape[1:] for shape in shapes[1:]] != [(width,) for width in widths] or len(shapes[0]) != 2:
            raise InputError(f"the {network} is not a chain of linear layers, so its units cannot be identified")
        if not all(map(len, hidden_layers)):
            continue  # No state has been seen yet.
        scores = [np.abs(values).mean(axis=0) for values in hidden_layers]
        dormant_units = [np.flatnonzero(score <= threshold * score.mean()) for score in scores]
        for layer, units, (_, fan_in) in zip(layers, dormant_units, shapes, strict=False):
            weights = rng.uniform(-1, 1, (len(units), fan_in)) / math.sqrt(fan_in)
            _replace_entries(state, network, f"{layer}.weight", units, weights)
            _replace_entries(state, network, f"{layer}.bias", units, 0)
        # After the redraws, which would otherwise reconnect a dormant unit to one in the next layer.
        for layer, units in zip(layers[1:], dormant_units, strict=True):
            _replace_entries(state, network, f"{layer}.weight", np.s_[:, units], 0)


def _replace_entries(state: Arrays, network: str, parameter: str, index: object, values: object) -> None:
    """Also zero the trace and the optimizer's state of those entries."""
    if f"{network}.{parameter}" in state:
        state[f"{network}.{parameter}"][index] = values  # type: ignore[call-overload]
        for key in list_companion_keys(state, network, parameter):
            state[key][index] = 0  # type: ignore[call-overload]
