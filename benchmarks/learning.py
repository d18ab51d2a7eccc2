"""Stream AC's mean episode return over a window of steps, for each seed."""

import numpy as np

from streamx_core import Run, RunSpec


def measure_mean_return(env: str, seed: int, start: int, stop: int) -> float:
    run = Run(RunSpec(env=env, seed=seed))
    run.advance(start)
    return float(np.nanmean(run.advance(stop - start)["episode_return"]))


def measure_rows() -> list[tuple[str, str]]:
    rows = []
    for env, seeds, start, stop in [
        ("CartPole-v1", 5, 80_000, 100_000),
        ("Acrobot-v1", 5, 80_000, 100_000),
        ("Pendulum-v1", 5, 250_000, 300_000),
        ("HalfCheetah-v5", 3, 500_000, 1_000_000),
    ]:
        returns = ", ".join(f"{measure_mean_return(env, seed, start, stop):.0f}" for seed in range(seeds))
        rows.append((f"{env}, return over steps {start:,}–{stop:,}, seeds 0–{seeds - 1}", returns))
    all_returns = np.array([measure_mean_return("CartPole-v1", seed, 80_000, 100_000) for seed in range(200)])
    summary = f"median {np.median(all_returns):.0f}; {np.mean(all_returns >= 450):.0%} of seeds reach 450"
    return [rows[0], ("CartPole-v1, the same, seeds 0–199", summary), *rows[1:]]
