"""The cost of attaching a loop, with its page open, against TensorBoard's writer. It needs the `bench` extra."""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import gymnasium
import psutil
from torch.utils.tensorboard import SummaryWriter

from benchmarks.timing import make_timer, measure_interleaved
from streamx_core import attach_run
from streamx_core.store.folder import RunFolder
from tests.browser.chromium import LAPTOP_VIEWPORT, launch_chromium
from tests.browser.live_page import LivePage
from tests.servers import Server, wait_until

SIGNAL_VALUES = {f"signal_{index}": index / 7 for index in range(10)}
STEPS, TENSORBOARD_STEPS, MEMORY_STEPS = 20_000, 500, 10_000_000


def make_loop(env: gymnasium.Env, log: Callable[..., object], flush: Callable[[], object]) -> Callable[[int], None]:
    """Return a function that runs steps of `env`, and then waits until they are written."""
    env.reset(seed=0)

    def run_steps(step_count: int) -> None:
        for step in range(step_count):
            if any(env.step(step % 2)[2:4]):
                env.reset()
            log(**SIGNAL_VALUES)
        flush()

    return run_steps


def measure_step_costs(directory: Path) -> list[float]:
    """Return the CPU µs per step, over all threads, of the plain loop, the attached one and TensorBoard's."""
    with (
        Server(directory / "runs", "--no-demo") as server,
        launch_chromium() as browser,
        attach_run(directory / "runs/attached") as session,
        SummaryWriter(directory / "tensorboard") as writer,
    ):
        record, steps = RunFolder(session.directory), iter(range(10**9))

        def wait_for_writer() -> None:
            wait_until(lambda: record.progress().step >= session.step - 1)

        def log_to_tensorboard(**values: float) -> None:
            step = next(steps)
            for name, value in values.items():
                writer.add_scalar(name, value, step)

        plain = make_loop(gymnasium.make("CartPole-v1"), lambda **_: None, lambda: None)
        attached = make_loop(session.wrap_env(gymnasium.make("CartPole-v1")), session.log_signals, wait_for_writer)
        tensorboard = make_loop(gymnasium.make("CartPole-v1"), log_to_tensorboard, writer.flush)
        attached(100)
        page = LivePage(browser.new_page(viewport=LAPTOP_VIEWPORT))
        page.open(f"{server.url}/?run=attached")
        costs = measure_interleaved(
            make_timer(plain, STEPS), make_timer(attached, STEPS), make_timer(tensorboard, TENSORBOARD_STEPS)
        )
        page.wait_until_drawn(step=session.step - 1)
        return costs


def measure_rows() -> Iterator[tuple[str, str]]:
    with tempfile.TemporaryDirectory() as name:
        plain, attached, tensorboard = measure_step_costs(Path(name))
        yield "A CartPole loop", f"{plain:.1f} µs per step"
        yield "Added by `wrap_env` and ten signals, with the page open", f"{attached - plain:.1f} µs"
        ratio = (tensorboard - plain) / (attached - plain)
        yield "Added by TensorBoard's `add_scalar` for the ten signals", f"{tensorboard - plain:.0f} µs ({ratio:.0f}×)"

        with attach_run(Path(name) / "slow", pace=100) as session:
            session.log_signals(**SIGNAL_VALUES)
            start_time = time.process_time() - time.thread_time()
            for _ in range(500):
                session.log_signals(**SIGNAL_VALUES)
            fraction = (time.process_time() - time.thread_time() - start_time) / 5
        yield "The writer thread at 100 steps per second", f"{fraction:.1%} of a core"

        sizes, start_time = [], time.process_time()
        with attach_run(Path(name) / "long") as session:
            for _ in range(5):
                for _ in range(MEMORY_STEPS // 5):
                    session.log_signals(**SIGNAL_VALUES)
                sizes.append(f"{psutil.Process().memory_info().rss / 1e6:.0f}")
        yield "Ten signals without an environment", f"{(time.process_time() - start_time) / MEMORY_STEPS * 1e6:.1f} µs"
        yield "The process's memory after 2, 4, 6, 8 and 10 million steps", f"{', '.join(sizes)} MB"
