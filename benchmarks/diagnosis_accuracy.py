"""Whether a diagnosis finds a planted cause, and how often it names a winner among placebos.

`python -m benchmarks.diagnosis_accuracy [FIRST_SEED COUNT]` also prints every diagnosis. The procedure was developed on
seed 0 and those from 1,000, and the seeds from 100 are for reporting.
"""

import json
import sys
import warnings
from collections.abc import Callable, Iterator

import numpy as np
from scipy import stats

from streamx_core import Run, diagnose_run
from streamx_core.experiments.diagnosis.measures import RETURN, Window
from streamx_core.experiments.diagnosis.replicas import Replica, ReplicaFactory

HEADER = ("Environment", "Planted cause", "The shift hurts", "Top row addresses the cause", "So does the answer")
ENVS = ("CartPole-v1", "Acrobot-v1")
SEEDS = range(100, 120)
STAY_STEPS, DELAY_STEPS, HORIZON = 50_000, 50, 10_000
HARM_REPLICAS = 12
PLACEBOS = [{"command": "reseed", "seed": seed} for seed in range(8)]
PLACEBO_HORIZON, PLACEBO_DELAYS = 2_000, (50, 1_000, 5_000, 10_000, 20_000)


def renews_obs_stats(command: dict) -> bool:
    return "obs_half_life" in command or (command["command"] == "reset" and "obs_stats" in command["parts"])


def resets_actor(command: dict) -> bool:
    return command["command"] == "reset" and "actor" in command["parts"]


def restores_actor(command: dict) -> bool:
    return command.get("regime") == "base" and "actor" in command.get("parts", ["actor"])


# The regimes after base, and whether a command addresses that cause.
CAUSES: dict[str, tuple[list[str], Callable[[dict], bool]]] = {
    "sensor offset": (["sensor_offset"], renews_obs_stats),
    "inverted actions": (["inverted"], resets_actor),
    "A → B → A": (["inverted", "base"], restores_actor),
}


def train_agent(env: str, seed: int, regimes: list[str], delay_steps: int = DELAY_STEPS) -> Run:
    run = Run({"env": env, "seed": seed})
    for regime in regimes:
        run.advance(STAY_STEPS)
        run.apply({"command": "switch_regime", "regime": regime})
    run.advance(delay_steps)
    return run


def measure_returns(run: Run) -> list[float]:
    factory, window = ReplicaFactory(run), Window.from_run(run, HORIZON)
    outputs = (factory.run_replica(Replica((), 10**6 + index), window) for index in range(HARM_REPLICAS))
    return [RETURN.compute_curve(output.signals, window).mean() for output in outputs]


def is_hurt(run: Run) -> bool:
    """Return whether `run` does worse than the same agent had it stayed in base, by a one-sided Welch test at 5%."""
    unshifted = train_agent(run.spec.env, run.spec.seed, [], run.step)
    samples = measure_returns(run), measure_returns(unshifted)
    # SciPy warns of a constant sample, such as that of an agent which never reaches the goal.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        test = stats.ttest_ind(*samples, equal_var=False, alternative="less")
    return bool(test.pvalue < 0.05)


def measure_causes(seeds: range, log: Callable[..., None]) -> Iterator[tuple[str, ...]]:
    for env in ENVS:
        for cause, (regimes, addresses_cause) in CAUSES.items():
            outcomes = []
            for run in filter(is_hurt, (train_agent(env, seed, regimes) for seed in seeds)):
                table = diagnose_run(run, HORIZON)
                is_addressed = any(map(addresses_cause, json.loads(table.commands[0])))
                named = [f"Recommended: {label}," in table.attrs["answer"] for label in table.intervention]
                commands = [command for text in table.commands[named] for command in json.loads(text)]
                outcomes.append((is_addressed, any(map(addresses_cause, commands))))
                leaders = [f"{row.intervention} {row.effect:+.0f} {row.verdict}" for row in table[:4].itertuples()]
                log(env, cause, run.spec.seed, "hit" if is_addressed else "MISS", leaders)
            counts = np.sum([(0, 0), *outcomes], axis=0)
            yield env, cause, f"{len(outcomes)} of {len(seeds)}", *(f"{count} of {len(outcomes)}" for count in counts)


def measure_placebos(seeds: range) -> Iterator[tuple[str, ...]]:
    for env in ENVS:
        runs = (train_agent(env, seed, ["inverted"], delay) for seed in seeds for delay in PLACEBO_DELAYS)
        tables = [diagnose_run(run, PLACEBO_HORIZON, candidates=PLACEBOS, built_in=False) for run in runs]
        false_count = sum((table.verdict == "better").any() for table in tables)
        yield env, f"none: {len(PLACEBOS)} placebos", "", "", f"{false_count} of {len(tables)}"


def measure_rows(seeds: range = SEEDS, log: Callable[..., None] = lambda *_: None) -> Iterator[tuple[str, ...]]:
    yield from measure_causes(seeds, log)
    yield from measure_placebos(seeds)


if __name__ == "__main__":
    first_seed, count = map(int, sys.argv[1:] or (SEEDS.start, len(SEEDS)))
    for row in measure_rows(range(first_seed, first_seed + count), print):
        print(*row, sep=" | ", flush=True)
