"""Runs a trial: trains one seed's trunk, then forks and measures each arm."""

import math
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from copy import copy
from dataclasses import dataclass, field

import numpy as np
from threadpoolctl import threadpool_limits

from streamx_core.agents.base import DIVERGENCE_MESSAGE
from streamx_core.config.formulas import get_formula_names
from streamx_core.errors import InputError, RunFailed
from streamx_core.experiments.definition import CHECK_SEED, RETURNS
from streamx_core.experiments.execution.isolation import extend_timeout, watch_progress
from streamx_core.experiments.execution.metrics import MetricCollector, evaluate_signal
from streamx_core.experiments.execution.rewards import EpisodeTracker, FloatArray, RawRewardConverter
from streamx_core.experiments.grid import prefix_errors
from streamx_core.experiments.outcomes import Outcome, TrialMetadata
from streamx_core.experiments.plan import Arm
from streamx_core.protocol.block import Block
from streamx_core.runtime.run import Run

BLOCK_STEPS = 16_384
_OVERRUN_BLOCK_STEPS = 250


def check_arms(arms: Sequence[Arm]) -> None:
    """Raise `InputError` if the environment or agent of any of `arms` rejects its settings. No step is run."""
    for arm in arms:
        with prefix_errors(arm.trunk_field):
            run = Run(arm.trunk.model_copy(update={"seed": CHECK_SEED}))
        with closing(run):
            if (end := arm.fork + arm.cell.horizon) > run.spec.steps and arm.trunk.series:
                raise InputError(f"horizon: it ends at step {end:,}, and the series has {run.spec.steps:,} rows")
            block = run.advance(0)
            for field_path, formula in arm.cell.iter_formulas():
                with prefix_errors(field_path):
                    if formula not in RETURNS:
                        evaluate_signal(formula, block, np.empty(0), arm)
            for field_path, command in arm.get_commands():
                with prefix_errors(field_path):
                    run.apply(command)


def load_kernels(arm: Arm, on_compile: Callable[[], None] | None) -> int:
    """Fill this machine's kernel cache for the arm's trunk, and return the size of a run's state in bytes."""
    with closing(Run(arm.trunk.model_copy(update={"seed": CHECK_SEED}))) as run:
        run.compile(on_compile)
        return sum(array.nbytes for array in run.state_dict().values())


@dataclass
class _MeasuredRun:
    """A run, and the collectors that receive its steps."""

    run: Run
    collectors: Sequence[MetricCollector]
    converter: RawRewardConverter = field(default_factory=RawRewardConverter)
    episodes: EpisodeTracker = field(default_factory=EpisodeTracker)
    failure: RunFailed | None = None
    checksum: int = 0

    def iter_blocks(self, stop_step: int, block_steps: int) -> Iterator[tuple[Block, FloatArray]]:
        while self.run.step < stop_step and not self.failure:
            try:
                with watch_progress(lambda: self.run.step):
                    block = self.run.advance(min(stop_step - self.run.step, block_steps))
            except RunFailed as failure:
                self.failure, block = failure, failure.block
                if not block.steps:
                    return
            rewards = self.converter.compute_raw_rewards(self.run, block)
            returns = self.episodes.add_block(block, rewards)
            for collector in self.collectors:
                # Skip the block before a divergence, whose extreme values would dominate a curve's scale.
                if not self.failure:
                    collector.add_block(block, rewards)
                collector.add_returns(returns)
            yield block, rewards

    @property
    def has_episodes(self) -> bool:
        return self.run.environment.time_limit is not None or not math.isnan(self.episodes.previous_return)

    def assign_pending(self, value: float) -> None:
        returns = self.episodes.assign_pending(self.run.step, value)
        for collector in self.collectors:
            collector.add_returns(returns)


def iter_trial(seed: int, arms: Sequence[Arm], construction_seconds: float = 0) -> Iterator[Outcome | None]:
    """Yield None once the trunk that `arms` share is trained, and then each arm's outcome.

    `construction_seconds` is the usual time to make a run, which does not count towards the hang timeout.
    """
    collectors, started = [MetricCollector(arm) for arm in arms], time.monotonic()
    try:
        with extend_timeout(2 * construction_seconds):
            run = Run(arms[0].trunk.model_copy(update={"seed": seed}))
    except InputError as error:
        # The same trunk was made with `CHECK_SEED`, so this seed is the cause.
        yield from (Outcome.from_failure(arm.cell, str(error)) for arm in arms)
        return
    # One thread, so that the sums in a probe do not depend on the machine's cores.
    with threadpool_limits(1), closing(run):
        trunk = _MeasuredRun(run, collectors)
        trunk_values = _train_trunk(trunk, arms)
        # A fork may replay the whole trunk, twice, and reports no progress.
        fork_seconds = 3 * (time.monotonic() - started)
        yield None
        try:
            for arm, collector, from_trunk in zip(arms, collectors, trunk_values, strict=True):
                yield _run_arm(trunk, arm, collector, from_trunk, fork_seconds)
        except InputError as error:
            raise InputError(f"{error} (with the values from the trunk of seed {seed})") from None


def _train_trunk(trunk: _MeasuredRun, arms: Sequence[Arm]) -> list[dict[str, float]]:
    """Run `trunk` to the fork, and return the `from_trunk` values of each of `arms`."""
    # Arms that measure the same value share one list.
    keys = [{name: _get_trunk_value_key(arm, name) for name in arm.cell.from_trunk} for arm in arms]
    requests = {
        key: (arm, arm.cell.from_trunk[name])
        for arm, arm_keys in zip(arms, keys, strict=True)
        for name, key in arm_keys.items()
    }
    chunks: dict[str, list[FloatArray]] = {key: [np.empty(0)] for key in requests}
    for block, rewards in trunk.iter_blocks(arms[0].fork, BLOCK_STEPS):
        for key, (arm, value) in requests.items():
            if trunk.run.step > arm.fork - value.last:
                offsets, values = evaluate_signal(value.signal, block, rewards, arm)
                chunks[key].append(values[offsets >= -value.last])
    if not trunk.failure:
        trunk.assign_pending(trunk.episodes.previous_return)
    measured_values = {
        key: float(np.median(values) if value.statistic == "median" else values.mean())
        for key, (_, value) in requests.items()
        if len(values := np.concatenate(chunks[key])) and not trunk.failure
    }
    return [
        {name: measured_values[key] for name, key in arm_keys.items() if key in measured_values} for arm_keys in keys
    ]


def _get_trunk_value_key(arm: Arm, name: str) -> str:
    value = arm.cell.from_trunk[name]
    return repr((value, [arm.variables.get(variable) for variable in sorted(get_formula_names(value.signal))]))


def _run_arm(
    trunk: _MeasuredRun, arm: Arm, collector: MetricCollector, from_trunk: dict[str, float], fork_seconds: float
) -> Outcome:
    measured = trunk
    if not trunk.failure:
        with extend_timeout(fork_seconds):
            run = trunk.run.fork()
        with closing(run):
            # A value that the trunk did not produce is NaN, which any command that uses it rejects.
            for field_path, command in arm.get_commands(dict.fromkeys(arm.cell.from_trunk, np.nan) | from_trunk):
                with prefix_errors(field_path):
                    run.apply(command)
            measured = _MeasuredRun(run, [collector], copy(trunk.converter), copy(trunk.episodes))
            _run_horizon(measured, arm, collector)
    failure = measured.failure
    metadata = TrialMetadata(
        from_trunk=from_trunk,
        diverged_at=failure.step - arm.fork if failure else None,
        error=failure.cause if failure else None,
        failed=failure is not None and failure.cause != DIVERGENCE_MESSAGE,
        has_episodes=measured.has_episodes,
        checksum=measured.checksum,
    )
    return Outcome(metadata, np.array(collector.compute_measures(), float), collector.compute_curves())


def _run_horizon(measured: _MeasuredRun, arm: Arm, collector: MetricCollector) -> None:
    end = arm.fork + arm.cell.horizon
    for block, _ in measured.iter_blocks(end, BLOCK_STEPS):
        measured.checksum = zlib.crc32(block["td_error"].data, zlib.crc32(block["reward"].data, measured.checksum))
    if collector.needs_returns and measured.has_episodes and measured.episodes.assigned_steps < end:
        # Run the last episode to its end, because omitting it would favour short episodes.
        max_step = end + (measured.run.environment.time_limit or arm.cell.horizon)
        for _ in measured.iter_blocks(max_step, _OVERRUN_BLOCK_STEPS):
            if measured.episodes.assigned_steps >= end:
                return
        if not measured.failure:
            measured.assign_pending(measured.episodes.partial_return)
