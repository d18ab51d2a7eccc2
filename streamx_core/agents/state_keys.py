"""The keys of a `state_dict()`: which part, network and layer each array belongs to."""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from streamx_core.compiled.struct import Arrays
from streamx_core.config.signals import NETWORK_NAMES
from streamx_core.errors import InputError, format_unknown_name, quote_value

_NORMALIZER_PARTS = {"obs_stats", "reward_stats"}


@lru_cache(maxsize=4_096)
def get_part(key: str) -> str:
    """Return the part that the array `key` belongs to, or a name that is not a part."""
    prefix = key.partition(".")[0]
    if prefix.startswith("critic_"):  # A further network, such as "critic_auxiliary", belongs to the critic.
        return "critic_trace" if prefix.endswith("_trace") else "critic"
    return prefix


def list_layers(state: Mapping[str, Any]) -> dict[str, dict[str, list[str]]]:
    """Return the names of the parameters by network and layer, such as {"actor": {"0": ["0.weight", "0.bias"]}}."""
    networks: dict[str, dict[str, list[str]]] = {}
    for key in state:
        network, _, parameter = key.partition(".")
        if f"{network}_trace.{parameter}" in state:
            layer = parameter.rpartition(".")[0] or parameter
            networks.setdefault(network, {}).setdefault(layer, []).append(parameter)
    return networks


def list_companion_keys(state: Mapping[str, Any], network: str, parameter: str) -> list[str]:
    """Return the keys of the trace and the per-weight optimizer state of one parameter, such as "0.weight"."""
    # An optimizer's key is optimizer.NETWORK.NAME.PARAMETER.FIELD.
    optimizer_keys = (key for key in state if key.startswith(f"optimizer.{network}."))
    return [
        f"{network}_trace.{parameter}",
        *(key for key in optimizer_keys if key.split(".", 3)[3].rpartition(".")[0] == parameter),
    ]


def select_keys(state: Mapping[str, Any], parts: Collection[str], layers: Sequence[int] | None = None) -> list[str]:
    """Return the keys in `parts`. With `layers`, only those of these layers, and of the normalizers."""
    keys = [key for key in state if get_part(key) in parts]
    if layers is None:
        return keys
    selected = set()
    for network, network_layers in list_layers(state).items():
        for index, parameters in enumerate(network_layers.values()):
            if index in layers or index - len(network_layers) in layers:
                for parameter in parameters:
                    selected.update([f"{network}.{parameter}", *list_companion_keys(state, network, parameter)])
    return [key for key in keys if key in selected or get_part(key) in _NORMALIZER_PARTS]


def select_weights(state: Mapping[str, Any], parts: Collection[str], layers: Sequence[int] | None = None) -> list[str]:
    """Return the keys of the weights and biases of the networks in `parts`, and with `layers`, of only those."""
    for part in set(parts).difference(NETWORK_NAMES):
        raise InputError(f'parts: expected a list of "actor" and "critic", and not {quote_value(part)} in {parts!r}')
    keys = select_keys(state, parts, layers)
    return [key for key in keys if "{}_trace.{}".format(*key.partition(".")[::2]) in state]


def validate_layers(state: Mapping[str, Any], parts: Collection[str], layers: Sequence[int]) -> None:
    """Raise `InputError` unless every network that `parts` concerns has each of `layers`."""
    if _NORMALIZER_PARTS.issuperset(parts):
        raise InputError(f"layers: there are no layers in {' or '.join(parts)}")
    for network, network_layers in list_layers(state).items():
        count = len(network_layers)
        if {get_part(network), f"{get_part(network)}_trace", "optimizer"}.intersection(parts):
            for layer in layers:
                if not -count <= layer < count:
                    raise InputError(
                        f"layers: the {network} has {count} layers, so expected {-count} to {count - 1}, not {layer}"
                    )


def validate_arrays(given: Mapping[str, Any], current: Arrays) -> Arrays:
    """Return the values of `given` as arrays. Raises `InputError` unless each can replace one of `current`."""
    validated = {}
    for name, value in given.items():
        if name not in current:
            raise InputError(format_unknown_name("the agent's state", "entry", name, current))
        validated[name] = array = np.asarray(value.detach() if hasattr(value, "detach") else value)
        if array.shape != current[name].shape:
            raise InputError(f"{name}: expected the shape {current[name].shape}, not {array.shape}")
        with np.errstate(all="ignore"):
            is_valid = array.dtype.kind in "biuf" and np.isfinite([array, array.astype(current[name].dtype)]).all()
        # A definition's own state may use NaN or infinity, such as for a running minimum.
        if not is_valid and not (array.dtype.kind == "f" and _is_declared_state(name) and array.size == 1):
            raise InputError(f"{name}: every value must be a finite number")
    return validated


def _is_declared_state(key: str) -> bool:
    return get_part(key) == "optimizer" or key.partition(".")[2].startswith("agent.")
