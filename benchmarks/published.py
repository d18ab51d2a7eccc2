"""The papers' tasks, with `streamx train`: `python -m benchmarks.published DIR`. It takes hours, and can be resumed."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamx_core.config.signals import SIGNALS
from streamx_core.store.folder import RunFolder
from streamx_core.store.telemetry import Telemetry


class PublishedTask(NamedTuple):
    flags: str
    steps: int
    seeds: int


TASKS = {
    "hopper": PublishedTask("--env Hopper-v4", 5_000_000, 5),
    "classic": PublishedTask("--env Hopper-v4 --preset classic", 500_000, 3),
    "walker": PublishedTask("--env Walker2d-v4", 2_000_000, 3),
    "ac26_": PublishedTask("--env HalfCheetah-v4 --recipe 2026", 1_000_000, 3),
    "intentional": PublishedTask("--env HalfCheetah-v4 --recipe 2026 --optimizer intentional", 1_000_000, 3),
    "rac": PublishedTask("--env HalfCheetah-v4 --agent stream-rac", 1_000_000, 1),
    "avg": PublishedTask("--env HalfCheetah-v4 --agent avg", 1_000_000, 1),
    "breakout": PublishedTask("--env MinAtar/Breakout-v1 --agent stream-q", 1_000_000, 1),
}


def measure_final_return(out: Path, task: PublishedTask, seed: int) -> float:
    """Return the mean return of the episodes that end in the last tenth of the steps, or NaN if the run failed."""
    train_arguments = ["train", *task.flags.split(), "--seed", str(seed), "--out", str(out)]
    command = [*(["resume", str(out)] if out.exists() else train_arguments), "--steps", str(task.steps)]
    if subprocess.run([sys.executable, "-m", "streamx_backend", *command], stdout=sys.stderr, check=False).returncode:
        return np.nan
    last_tenth = Telemetry(RunFolder(out)).read(task.steps * 9 // 10, task.steps, [SIGNALS["episode_return"]])
    return float(np.nanmean(last_tenth["episode_return"]))


def main(directory: Path) -> None:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        runs = {
            task: [
                pool.submit(measure_final_return, directory / f"{name}{seed}", task, seed) for seed in range(task.seeds)
            ]
            for name, task in TASKS.items()
        }
    print("| `streamx train` | Steps | Seeds 0, 1, … | Mean |\n|---|---|---|---|")
    for task, futures in runs.items():
        returns = [future.result() for future in futures]
        seed_returns = "; ".join(f"{value:,.1f}" for value in returns)
        print(f"| `{task.flags}` | {task.steps:,} | {seed_returns} | {np.mean(returns):,.1f} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
