"""A random number generator whose state is a struct field, so that it is part of forks and checkpoints."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from streamx_core.compiled.lowering import primitive
from streamx_core.compiled.struct import Struct

_PCG_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_WORD_MODULUS = 2**64


class Random(Struct):
    """O'Neill's PCG64. For a given `seed`, `uniform` returns the same numbers as NumPy's generator, and Gymnasium's."""

    def __init__(self, seed: int | np.random.SeedSequence) -> None:
        start = np.random.PCG64(seed).state["state"]
        self.words = np.array(
            [*divmod(start["state"], _WORD_MODULUS)[::-1], *divmod(start["inc"], _WORD_MODULUS)[::-1]], np.uint64
        )

    def reseed(self, seed: int | np.random.SeedSequence) -> None:
        self.words[:] = Random(seed).words

    def uniform(self, low: float, high: float) -> float:
        fraction: float = _next_53_bits(self.words) * 2.0**-53
        return low + (high - low) * fraction

    def normal(self) -> float:
        """Return a standard normal sample, by the Box–Muller transform."""
        radius = math.sqrt(-2.0 * math.log(1.0 - self.uniform(0.0, 1.0)))
        return radius * math.cos(self.uniform(-math.pi, math.pi))


@primitive
def _next_53_bits(_: Any, words: Any) -> Any:
    """Advance the state in `words`, and return 53 random bits. It is in LLVM IR, as Numba has no 128-bit integers."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide, word = ir.IntType(128), ir.IntType(64)
        pointer = builder.bitcast(context.make_array(words)(context, builder, arguments[0]).data, wide.as_pointer())
        increment = builder.load(builder.gep(pointer, [word(1)]), align=8)
        state = builder.add(builder.mul(builder.load(pointer, align=8), wide(_PCG_MULTIPLIER)), increment)
        builder.store(state, pointer, align=8)
        high = builder.trunc(builder.lshr(state, wide(64)), word)
        mixed = builder.xor(high, builder.trunc(state, word))
        rotate = cgutils.get_or_insert_function(builder.module, ir.FunctionType(word, [word] * 3), "llvm.fshr.i64")
        return builder.lshr(builder.call(rotate, [mixed, mixed, builder.lshr(high, word(58))]), word(11))

    return types.int64(words), emit
