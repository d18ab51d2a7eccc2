"""`restore` with a `regime` and no earlier `save`."""

import numpy as np
import pytest

from streamx_core import InputError, Run
from streamx_core.runtime.exit_states import MAX_EXIT_STATES


def test_restore_from_a_regime_equals_a_save_before_the_switch():
    run = Run({"env": "CartPole-v1"})
    run.advance(500)
    run.apply({"command": "save", "name": "before"})
    run.apply({"command": "switch_regime", "regime": "inverted"})
    run.advance(500)
    from_save, from_regime = run.fork(), run.fork()
    from_save.apply({"command": "restore", "name": "before"})
    from_save.apply({"command": "reset", "parts": ["actor_trace", "critic_trace"]})
    from_regime.apply({"command": "restore", "regime": "base"})

    assert from_regime.exit_steps == {"base": 500}
    np.testing.assert_equal(from_regime.state_dict(), from_save.state_dict())
    expected = from_regime.advance(200)["td_error"]
    np.testing.assert_array_equal(Run(from_regime.scenario()).advance(1_200)["td_error"][1_000:], expected)


def test_only_the_most_recent_regimes_are_kept():
    regimes = {f"r{index}": {"reward": {"scale": index + 2}} for index in range(MAX_EXIT_STATES + 1)}
    run = Run({"env": "CartPole-v1", "regimes": regimes})
    with pytest.raises(InputError, match='no state is kept from the end of "base"; the run has none yet'):
        run.apply({"command": "restore", "regime": "base"})
    for regime in regimes:
        run.advance(10)
        run.apply({"command": "switch_regime", "regime": regime})
    assert list(run.fork().exit_steps) == list(regimes)[:-1]
    with pytest.raises(InputError, match="expected one of r0, r1"):
        run.apply({"command": "restore", "regime": "base"})
    with pytest.raises(InputError, match='either the "name" of a saved state or a "regime"'):
        run.apply({"command": "restore"})
