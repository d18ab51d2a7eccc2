"""The memory that training a network takes, estimated before any of it is allocated."""

import resource
from collections.abc import Sequence
from dataclasses import dataclass

from streamx_core.limits import require_memory
from streamx_core.networks.activation import LayerUnits

# Eight float32 arrays under Adam, and the copies for checkpoints. The peak is during a resume.
_BYTES_PER_WEIGHT = 102
# A further agent of the same size, as a resume, fork or evaluation makes: its arrays before and after they are packed.
_BYTES_PER_WEIGHT_OF_COPY = 52
# Two more arrays, and the gradients that autograd returns.
_EXTRA_BYTES_PER_TORCH_WEIGHT = 16
# The plasticity probe keeps 128 values of each input and hidden unit, which checkpoints and its analysis copy.
_BYTES_PER_UNIT = 2_400
# The compiler and Arrow, which are loaded later. They reserve far more address space than they use.
_LIBRARY_BYTES, _LIBRARY_ADDRESS_BYTES = 300e6, 1.45e9
_MIN_CHECKED_BYTES = 50e6

_accepted_sizes: set[tuple[object, ...]] = set()


@dataclass(frozen=True)
class Footprint:
    weight_count: int
    hidden_unit_count: int = 0
    is_torch: bool = False


def compute_mlp_footprint(input_count: int, hidden: Sequence[int], output_count: int) -> Footprint:
    """Count the weights as the compiled MLP stores them, with each row padded to a whole number of vectors."""
    widths = [input_count, *hidden]
    hidden_weights = sum(
        (1 + rows) * LayerUnits(width).padded_width for rows, width in zip(widths, hidden, strict=False)
    )
    return Footprint(hidden_weights + output_count * (1 + LayerUnits(widths[-1]).padded_width), sum(hidden))


def require_training_memory(footprints: Sequence[Footprint], input_count: int) -> None:
    """Raise `InputError`, with the memory needed, unless an agent with these networks can train and be checkpointed."""
    size = (input_count, *footprints)
    is_copy = size in _accepted_sizes
    bytes_per_weight = _BYTES_PER_WEIGHT_OF_COPY if is_copy else _BYTES_PER_WEIGHT
    byte_count: float = _BYTES_PER_UNIT * input_count
    for footprint in footprints:
        byte_count += footprint.weight_count * (bytes_per_weight + _EXTRA_BYTES_PER_TORCH_WEIGHT * footprint.is_torch)
        byte_count += footprint.hidden_unit_count * _BYTES_PER_UNIT
    if byte_count < _MIN_CHECKED_BYTES:
        return
    if not is_copy:
        limits_address_space = resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY
        byte_count += _LIBRARY_ADDRESS_BYTES if limits_address_space else _LIBRARY_BYTES
    weight_count = sum(footprint.weight_count for footprint in footprints)
    subject = f"an agent with {weight_count:,} weights and {input_count:,} inputs"
    require_memory(byte_count, subject, "Use smaller networks (`hidden`), or a smaller observation")
    _accepted_sizes.add(size)
