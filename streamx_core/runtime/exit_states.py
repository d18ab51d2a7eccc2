"""The learner's state at the moment that it left each recent regime, for `restore` without an earlier `save`."""

import numpy as np

from streamx_core.agents.interventions import Interventions
from streamx_core.agents.state_keys import get_part
from streamx_core.compiled.struct import Arrays, add_key_prefix, select_by_prefix
from streamx_core.envs.regime_controller import RegimeController
from streamx_core.errors import InputError, quote_value

# Every checkpoint and fork copies these states.
MAX_EXIT_STATES, MAX_EXIT_BYTES = 8, 64 * 2**20


class ExitStates:
    def __init__(self, interventions: Interventions, regime_controller: RegimeController) -> None:
        self._interventions, self._regime_controller = interventions, regime_controller
        self._states: dict[str, tuple[int, Arrays]] = {}
        """By regime, least recently left first: the step of the switch, and the parts."""

    def get_steps(self) -> dict[str, int]:
        return {regime: step for regime, (step, _) in self._states.items()}

    def find_state(self, regime: str) -> Arrays | None:
        return self._states[regime][1] if regime in self._states else None

    def require_state(self, regime: str) -> None:
        if regime not in self._states:
            expected = f"expected one of {', '.join(self._states)}" if self._states else "the run has none yet"
            raise InputError(f"regime: no state is kept from the end of {quote_value(regime)}; {expected}")

    def save_state(self, regime: str, step: int) -> None:
        """Keep the current parts as those of `regime`, which the run leaves at `step`."""
        if step == 0:
            return
        # A trace is invalid outside its episode, so it is kept as zero. A scalar is broadcast when it is loaded.
        arrays = {
            key: array if array.any() and not get_part(key).endswith("_trace") else np.zeros((), array.dtype)
            for key, array in self._interventions.copy_parts().items()
        }
        self._states.pop(regime, None)
        self._states[regime] = step, arrays
        while len(self._states) > MAX_EXIT_STATES or self._count_bytes() > MAX_EXIT_BYTES:
            del self._states[next(iter(self._states))]

    def get_state(self) -> Arrays:
        if not self._states:
            return {}
        names = list(self._regime_controller.state.regimes)
        state = {"steps": np.array([(names.index(regime), step) for regime, step in self.get_steps().items()])}
        for regime, (_, arrays) in self._states.items():
            state |= add_key_prefix(arrays, str(names.index(regime)))
        return state

    def load_state(self, state: Arrays) -> None:
        names = list(self._regime_controller.state.regimes)
        self._states = {
            names[index]: (step, {key: np.array(array) for key, array in select_by_prefix(state, str(index)).items()})
            for index, step in (state["steps"].tolist() if state else ())
        }

    def _count_bytes(self) -> int:
        return sum(array.nbytes for _, arrays in self._states.values() for array in arrays.values())
