"""Observations outside their space, spaces without a fixed size, and action ranges that cannot be inverted."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, OneOf, Text, Tuple

from streamx_core import InputError, Run, RunFailed
from streamx_core.learning.task_spec import TaskSpec

LEVELS = Box(0, 1, (2,), np.int64)


def flatten(space, value):
    flat = np.full(spaces.flatdim(space), np.nan)
    TaskSpec(space, Discrete(2), None).write_observation(value, flat)
    return flat


@pytest.fixture
def register():
    def register_spaces(observation_space, action_space, observation=None):
        attributes = {
            "observation_space": observation_space,
            "action_space": action_space,
            "reset": lambda self, seed=None, options=None: (observation, {}),
        }
        gymnasium.register("Spaces-v0", lambda: type("Spaces", (gymnasium.Env,), attributes)(), max_episode_steps=50)
        return {"env": "Spaces-v0"}

    yield register_spaces
    del gymnasium.registry["Spaces-v0"]


@pytest.mark.parametrize(
    "space",
    [
        Discrete(5, start=-2),
        MultiDiscrete([[2, 3], [4, 2]], start=[[0, -1], [5, 0]]),
        MultiDiscrete([200, 200], dtype=np.uint8),
        MultiBinary((2, 3)),
        Text(5),
        OneOf([Discrete(3), Box(-1, 1, (4,))]),
        Dict(b=Tuple([Discrete(2), LEVELS]), a=Box(-1, 1, (2, 2)), c=Box(0, 1, (2,), bool), d=Box(0, 1, ())),
    ],
    ids=lambda space: type(space).__name__,
)
def test_values_in_the_space_are_flattened_as_in_gymnasium(space):
    space.seed(0)
    for _ in range(20):
        value = space.sample()
        np.testing.assert_array_equal(flatten(space, value), spaces.flatten(space, value))


@pytest.mark.parametrize(
    ("space", "value", "message"),
    [
        (Discrete(4), -1, r'observation: "-1" does not fit Discrete\(4\)'),
        (Discrete(4, start=1), 0, '"0" does not fit'),
        (Discrete(4), 1.5, '"1.5" does not fit'),
        (Discrete(4), np.array([0, 1]), "does not fit"),
        (MultiDiscrete([2, 2]), np.array([2, 1]), r'"\[2 1\]" does not fit MultiDiscrete\(\[2 2\]\)'),
        (MultiDiscrete([2, 2]), np.array([0, -1]), "does not fit"),
        (MultiDiscrete([2, 2]), np.array([1]), "does not fit"),
        (MultiBinary(2), np.array([0.5, 1]), "does not fit"),
        (MultiBinary(2), np.array([2, 1]), "does not fit"),
        (
            Dict(level=LEVELS),
            {"level": np.array([0.3, 0.9])},
            r"observation\['level'\]: \"\[0.3 0.9\]\" does not fit Box",
        ),
        (Dict(level=LEVELS), {"level": np.array([np.nan, 1])}, "does not fit"),
        (Tuple([Box(0, 255, (1,), np.uint8)]), (np.array([256]),), r"observation\[0\]"),
        (Tuple([LEVELS, LEVELS]), ([0], [0, 1, 1]), r"observation\[0\]"),
        (OneOf([Discrete(2), Discrete(3)]), (1, -1), r"does not fit Discrete\(3\)"),
    ],
)
def test_a_value_that_would_be_misread_is_rejected(space, value, message):
    with pytest.raises(InputError, match=message):
        flatten(space, value)


def test_a_box_is_read_as_given():
    assert flatten(LEVELS, np.array([0.3, 7])).tolist() == [0.3, 7]


def test_an_observation_outside_its_space_fails_the_run(register):
    with pytest.raises(RunFailed, match=r'step 0: .*"-1" does not fit Discrete\(4\)'):
        Run(register(Discrete(4), Discrete(2), observation=-1)).advance(1)


def test_a_part_without_a_fixed_size_is_named_with_the_wrapper_that_drops_it(register):
    spec = register(Dict(direction=Discrete(4), mission=spaces.Space()), Discrete(2))
    with pytest.raises(InputError, match=r"observation\['mission'\] .*FilterObservation\(env, \['direction'\]\)"):
        Run(spec)
    filtered = gymnasium.wrappers.FilterObservation(
        gymnasium.make(spec["env"], disable_env_checker=True), ["direction"]
    )
    assert TaskSpec(filtered.observation_space, Discrete(2), None).observation_size == 4


@pytest.mark.parametrize(("low", "high"), [(0, np.inf), (-np.inf, 5), (0, np.finfo(np.float32).max)])
def test_half_bounded_actions_cannot_be_inverted(register, low, high):
    spec = register(Box(-1, 1, (3,)), Box(np.float32([-1, low]), np.float32([1, high])))
    run, cause = Run(spec), "action dimension 1 has the half-bounded range"
    assert "inverted" not in run.regimes
    with pytest.raises(InputError, match=f'does not offer "inverted": {cause}'):
        run.apply({"command": "switch_regime", "regime": "inverted"})
    with pytest.raises(InputError, match=cause):
        run.apply({"command": "define_regime", "regime": "mirrored", "definition": {"action": {"gain": -1}}})
    with pytest.raises(InputError, match=cause):
        Run(spec | {"regimes": {"mirrored": {"action": {"invert": True}}}})
    assert "first" in Run(spec | {"regimes": {"first": {"action": {"gain": [-1, 1]}}}}).regimes


def test_a_stored_run_keeps_its_inverted_regime(register):
    spec = register(Box(-1, 1, (3,)), Box(0, np.inf, (1,)))
    run = Run(spec | {"ready_made_regimes": {"inverted": {"action": {"invert": True}}}})
    run.apply({"command": "switch_regime", "regime": "inverted"})
    assert run.regime == "inverted"
