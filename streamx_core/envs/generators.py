"""An environment's random generators: the state of its `np_random`, and its own copy of the process-wide ones."""

import random
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import gymnasium
import numpy as np
from numpy.random import bit_generator

# The process has one set of global generators, so runs in different threads are serialized.
_LOCK = threading.RLock()
# SeedSequence draws 128 bits when it is given no seed, and a run's seed is below 2**53.
_MIN_ENTROPY = 2**64
_GENERATOR_TYPES = (np.random.Generator, np.random.RandomState, random.Random)


class GlobalGenerators:
    """One environment's state of `np.random`, `random` and torch's CPU generator, all derived from the run's seed.

    While it is active, a generator that NumPy creates or reseeds without a seed gets its entropy from the run's seed
    too, as does `random.seed(None)`. With `seed=None` it is disabled, for environments known to use none of these.
    """

    def __init__(self, seed: int | None) -> None:
        self.needs_activation = self.is_enabled = seed is not None
        self._seed, self._entropy_count = seed, 0
        self._initial_seed = seed
        # Valid while inactive. While active, the global generators hold the state.
        self._states: dict[str, Any] = {}
        self._initial_states: dict[str, Any] = {}
        self._used_names: set[str] = set()
        self._bit_generator: Any = np.random.MT19937(self._derive_seed(0)) if self.is_enabled else None

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Install this state, and restore the caller's on exit. Nested calls are no-ops."""
        if not self.needs_activation:
            yield
            return
        with _LOCK, ExitStack() as stack:
            stack.enter_context(self._swap_states())
            stack.enter_context(self._replace_entropy())
            stack.callback(setattr, self, "needs_activation", True)
            self.needs_activation = False
            yield

    def reseed(self, seed: int) -> None:
        """Derive every generator, and all later entropy, from `seed`."""
        if self.is_enabled:
            with self.activate():
                self._seed, self._entropy_count = seed, 0
                np.random.set_bit_generator(np.random.MT19937(self._derive_seed(0)))
                for name in self._initial_states:
                    self._seed_generator(name)

    def detect_use(self) -> None:
        """Note which generators have left their initial state, so that `get_states` includes them."""
        with self.activate():
            for name in self._initial_states.keys() - self._used_names:
                if self._read_state(name) != self._initial_states[name]:
                    self._used_names.add(name)

    def get_states(self) -> dict[str, Any]:
        """Return the states, for JSON, of the generators known to be in use. Reading one takes up to 60 µs."""
        states: dict[str, Any] = {} if self._seed == self._initial_seed else {"seed": self._seed}
        if self._used_names:
            with self.activate():
                states |= {name: self._read_state(name) for name in sorted(self._used_names)}
        return states | {"entropy": self._entropy_count} if states or self._entropy_count else {}

    def set_states(self, states: Mapping[str, Any]) -> None:
        """Load the result of `get_states`."""
        if states.get("seed", self._seed) != self._seed:
            self.reseed(states["seed"])
        self._entropy_count = states.get("entropy", 0)
        with self.activate():
            for name in states.keys() & self._initial_states.keys():
                _write_state(name, states[name])
                self._used_names.add(name)

    @contextmanager
    def _swap_states(self) -> Iterator[None]:
        # Exchanging NumPy's bit generator is 100 times faster than copying its state, but drops a cached normal.
        outer_bit_generator, outer_numpy = np.random.get_bit_generator(), np.random.get_state(legacy=False)
        outer = {name: self._read_state(name) for name in ("random", "torch") if name in sys.modules}
        try:
            _install_numpy(self._bit_generator, self._states.get("numpy"))
            for name in ("numpy", *outer):
                if name not in self._initial_states:
                    self._seed_generator(name)
                elif name in outer:
                    _write_state(name, self._states[name])
            yield
        finally:
            self._bit_generator = np.random.get_bit_generator()
            self._states = {name: self._read_state(name) for name in ("numpy", *outer)}
            _install_numpy(outer_bit_generator, outer_numpy)
            for name, state in outer.items():
                _write_state(name, state)

    @contextmanager
    def _replace_entropy(self) -> Iterator[None]:
        numpy_module: Any = bit_generator
        original_randbits, original_seed, thread = numpy_module.randbits, random.seed, threading.get_ident()

        def draw_entropy(bit_count: int) -> Any:
            if threading.get_ident() != thread:
                return original_randbits(bit_count)
            self._entropy_count += 1
            return self._derive_seed(2 + self._entropy_count)

        def seed_random(a: Any = None, version: int = 2) -> None:
            original_seed(draw_entropy(128) if a is None else a, version)

        numpy_module.randbits, random.seed = draw_entropy, seed_random
        try:
            yield
        finally:
            numpy_module.randbits, random.seed = original_randbits, original_seed

    def _seed_generator(self, name: str) -> None:
        if name == "random":
            random.seed(self._derive_seed(1))
        elif name == "torch":
            sys.modules["torch"].default_generator.manual_seed(self._derive_seed(2) % 2**63)
        self._initial_states[name] = self._read_state(name)

    def _derive_seed(self, index: int) -> int:
        # The agent has the spawn key 0, and the regime's noise has 1.
        return int.from_bytes(np.random.SeedSequence(self._seed, spawn_key=(2, index)).generate_state(4).tobytes())

    @staticmethod
    def _read_state(name: str) -> Any:
        if name == "random":
            return random.getstate()
        if name == "torch":
            return sys.modules["torch"].get_rng_state().numpy().tobytes().hex()
        state = np.random.get_state(legacy=False)
        return state | {"state": {key: np.asarray(value).tolist() for key, value in state["state"].items()}}


def get_generator_state(env: gymnasium.Env[Any, Any]) -> Any:
    """Return the state of `env.np_random`, or None if Gymnasium has not created it yet."""
    base = env.unwrapped
    if base._np_random is None and type(base).np_random is gymnasium.Env.np_random:
        return None
    generator: Any = env.np_random
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.get_state(legacy=False) if hasattr(generator, "get_state") else generator.getstate()


def set_generator_state(env: gymnasium.Env[Any, Any], state: Any) -> None:
    generator: Any = env.np_random
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif hasattr(generator, "set_state"):
        generator.set_state(state)
    else:
        generator.setstate((state[0], tuple(state[1]), state[2]))


def reseed_generators(values: Iterable[object], seed: int) -> None:
    """Reseed each NumPy or Python generator among `values` in place, so that objects that share it follow."""
    for index, value in enumerate(value for value in values if isinstance(value, _GENERATOR_TYPES)):
        sequence = np.random.SeedSequence(seed, spawn_key=(index,))
        if isinstance(value, random.Random):
            value.seed(sequence.generate_state(4).tobytes())
        else:
            source: Any = value._bit_generator  # type: ignore[union-attr]
            source.state = type(source)(sequence).state


def is_unseeded(value: object) -> bool:
    """Return whether `value` is a NumPy generator that was created without a seed, and has not been given one."""
    if not isinstance(value, np.random.Generator | np.random.RandomState):
        return False
    entropy = getattr(value._bit_generator.seed_seq, "entropy", None)  # type: ignore[union-attr]
    return isinstance(entropy, int) and entropy >= _MIN_ENTROPY


def is_continuation(generator: random.Random, earlier_state: Any) -> bool:
    """Return whether `generator` has at most drawn a few numbers since `earlier_state`, and so was not reseeded."""
    earlier = random.Random(0)
    earlier.setstate(earlier_state)
    # The Mersenne Twister replaces its 624 words at once, and otherwise only advances the index that follows them.
    words = [earlier_state[1][:-1]]
    earlier.getrandbits(32 * 624)
    return generator.getstate()[1][:-1] in (*words, earlier.getstate()[1][:-1])


def _install_numpy(generator: Any, state: Any) -> None:
    np.random.set_bit_generator(generator)
    if state and state["has_gauss"]:
        np.random.set_state(state)


def _write_state(name: str, state: Any) -> None:
    if name == "random":
        random.setstate((state[0], tuple(state[1]), state[2]))
    elif name == "torch":
        torch = sys.modules["torch"]
        torch.set_rng_state(torch.frombuffer(bytearray.fromhex(state), dtype=torch.uint8))
    else:
        np.random.set_state(state)
