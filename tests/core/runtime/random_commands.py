"""Checks that a run under random commands is deterministic."""

import random
import tomllib
from contextlib import suppress

import numpy as np

from streamx_core import InputError, Run, RunSpec
from streamx_core.config.commands import COMMANDS, PARTS
from streamx_core.config.run_spec import format_scenario_toml

STEP_COUNT = 1_500


def make_random_command(rng, step, index):
    regimes = ["base", "inverted", "heavy", "weak", "delayed", "noisy", "sensor_offset", "big_rewards", "own0", "own1"]
    parts, name, earlier_id = rng.sample(PARTS, rng.randint(1, 3)), rng.choice("ab"), f"c{rng.randint(0, index)}"
    setting = rng.choice(
        [
            {"optimizer": rng.choice(["obgd", "adaptive-obgd", "backtracking", "max-normalized", "sgd", "adam"])},
            {"gamma": rng.uniform(0.8, 1), "lam": rng.random()},
            {"critic_kappa": rng.uniform(1, 9), "entropy_weight": rng.random()},
            {"momentum": rng.choice([0, 0.9])},
            {"epsilon": rng.random()},
            {"obs_half_life": rng.choice([30, "cumulative"]), "reward_half_life": 200},
        ]
    )
    bodies = {
        "switch_regime": {"regime": rng.choice(regimes), "over": rng.choice([0, 0, 7, 60])},
        "cycle_regimes": {
            "regimes": rng.sample(regimes, 2),
            "every": rng.choice([10, 45]),
            "over": rng.choice([0, 20]),
        },
        "define_regime": {
            "regime": rng.choice(regimes[-2:]),
            "definition": {"physics": {"gravity": rng.uniform(0.5, 2)}},
        },
        **{command: {"parts": parts} for command in ("reset", "freeze", "unfreeze")},
        "save": {"name": name},
        "restore": {**rng.choice([{"name": name}, {"regime": rng.choice(regimes[:3])}]), "parts": parts},
        "reseed": {"seed": rng.randrange(3)},
        "set": {**setting, "steps": rng.choice([None, 10, 100])},
        "evaluate": {"episodes": 1},
        "cancel": {"target": earlier_id},
        **{command: {} for command in ("pause", "resume", "advance", "set_pace", "stop")},
        "extend": {"steps": 10},
    }
    assert bodies.keys() == COMMANDS.keys()
    command = rng.choice([*bodies, *list(bodies)[:9], "switch_regime", "cancel"])
    # Round steps make many commands due at the same step, where their order matters.
    timing = rng.choice(
        [
            {},
            {},
            {"at": step + 10 * rng.randint(0, 9)},
            {"after": earlier_id, "delay": 10 * rng.randint(0, 40)},
            {"after": "switch_regime", "delay": rng.choice([0, 3, 10]), "repeat": rng.random() < 0.3},
        ]
    )
    return {"command": command, "id": f"c{index}", **bodies[command], **timing}


def run_with_commands(spec, commands, rng=None):
    """Return the run and its signals' bytes. With `rng`, use random block sizes, and often continue from a fork."""
    run, blocks = Run(spec), []
    for step, command in [*commands, (STEP_COUNT, None)]:
        while run.step < step:
            blocks.append(run.advance(rng.randint(1, step - run.step) if rng else step - run.step))
            if rng and rng.random() < 0.3:
                run = run.fork()
        with suppress(InputError):
            run.apply(command)
    return run, {name: np.concatenate([block[name] for block in blocks]).tobytes() for name in blocks[0]}


def assert_exact_under_random_commands(scenario, seed):
    """Assert that the signals do not depend on block sizes, on forks, or on whether commands were scheduled."""
    rng = random.Random(seed)
    steps = sorted(10 * rng.randrange(STEP_COUNT // 10) for _ in range(60))
    commands = [(step, make_random_command(rng, step, index)) for index, step in enumerate(steps)]
    spec = RunSpec(**scenario, seed=seed, probe_interval=400)

    reference, expected = run_with_commands(spec, commands)
    forked, signals = run_with_commands(spec, commands, rng)
    assert len(reference.events) > 20
    assert [name for name in expected if signals[name] != expected[name]] == []
    assert forked.snapshot().record == reference.snapshot().record
    np.testing.assert_equal(forked.snapshot().arrays, reference.snapshot().arrays)

    scenario = RunSpec(**tomllib.loads(format_scenario_toml(reference.scenario())))
    _, signals = run_with_commands(scenario, [])
    assert scenario.steps == STEP_COUNT
    assert [name for name in expected if signals[name] != expected[name]] == []
