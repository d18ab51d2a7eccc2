"""`Run.advance` and the user's own loop, with every signal on, beside a JAX scan and the bare environment."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from subprocess import PIPE

import gymnasium

from benchmarks.timing import Timer, make_timer, measure_interleaved
from streamx_core import Run, StreamAC
from streamx_core.agents.standalone import StreamingAgent


def make_run_timer(scenario: dict, steps: int) -> Timer:
    run = Run(scenario)
    run.compile()
    return make_timer(run.advance, steps)


@contextmanager
def start_subprocess_timer(steps: int, *arguments: object, **variables: str) -> Iterator[Timer]:
    """Yield a timer for a Python program that runs `steps` steps per input line, and prints their CPU seconds."""
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, env=os.environ | variables, text=True) as program:

        def run_round() -> float:
            print(file=program.stdin, flush=True)
            return float(program.stdout.readline()) / steps * 1e6

        run_round()  # Waits for its compilation.
        yield run_round
    if program.returncode:
        raise subprocess.CalledProcessError(program.returncode, command)


def start_jax_timer(hidden: tuple[int, ...], steps: int, **variables: str) -> AbstractContextManager[Timer]:
    return start_subprocess_timer(steps, Path(__file__).with_name("jax_scan.py"), steps, *hidden, **variables)


def make_gymnasium_timer(
    env_id: str, steps: int, agent_class: type[StreamingAgent] | None = None, **settings: object
) -> Timer:
    """Return a timer for a user's loop around `agent_class`, or without one, for the bare environment."""
    env = gymnasium.make(env_id, disable_env_checker=True)
    env.action_space.seed(0)
    random_actions = [env.action_space.sample() for _ in range(steps)]

    def run_bare_env(count: int) -> None:
        for action in random_actions[:count]:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    def run_user_loop(count: int) -> None:
        for _ in range(count):
            action = agent.act()
            observation, reward, terminated, truncated, _ = env.step(action)
            agent.learn(action, reward, observation, terminated, truncated)
            if terminated or truncated:
                agent.begin(env.reset()[0])

    first, _ = env.reset(seed=0)
    if agent_class:
        agent = agent_class(env.observation_space, env.action_space, env.spec.max_episode_steps, **settings)
        agent.begin(first)
    return make_timer(run_user_loop if agent_class else run_bare_env, steps)


def time_cold_compilation(env: str) -> float:
    """Return the seconds that compiling takes with an empty kernel cache."""
    code = f"import streamx_core, timeit; print(timeit.timeit(streamx_core.Run({{'env': {env!r}}}).compile, number=1))"
    with tempfile.TemporaryDirectory() as cache:
        return float(
            subprocess.check_output([sys.executable, "-c", code], env={**os.environ, "NUMBA_CACHE_DIR": cache})
        )


def measure_rows() -> list[tuple[str, str]]:
    rows = []
    for width in (32, 128):
        with start_jax_timer((width, width), 40_000) as jax_timer:
            own_us, jax_us = measure_interleaved(make_run_timer({"hidden": (width, width)}, 40_000), jax_timer)
        result = f"{own_us:.2f} µs; JAX scan {jax_us:.2f} µs: {jax_us / own_us:.1f}×"
        rows.append((f"Run.advance, CartPole, 2×{width}", result))
    for env, steps in (("HalfCheetah-v5", 6_000), ("Humanoid-v5", 1_500)):
        own_us, bare_us = measure_interleaved(make_run_timer({"env": env}, steps), make_gymnasium_timer(env, steps))
        rows.append((f"Run.advance, {env}, 2×128", f"{own_us:.1f} µs; bare {bare_us:.1f} µs: {own_us - bare_us:+.1f}"))
    for env, shape, steps in (
        ("CartPole-v1", "2×32", 20_000),
        ("HalfCheetah-v5", "2×128", 6_000),
        ("Humanoid-v5", "2×128", 1_500),
    ):
        own_us, bare_us = measure_interleaved(
            make_gymnasium_timer(env, steps, StreamAC), make_gymnasium_timer(env, steps)
        )
        rows.append((f"Own loop, {env}, {shape}", f"{own_us:.1f} µs; bare {bare_us:.1f} µs: {own_us - bare_us:+.1f}"))
    for env in ("CartPole-v1", "HalfCheetah-v5"):
        rows.append((f"One-time compilation, {env}", f"{time_cold_compilation(env):.1f} s"))
    return rows
