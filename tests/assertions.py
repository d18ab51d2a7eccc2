"""Reference runs, and assertions that compare stored data with them."""

import numpy as np

from streamx_core import Block, Run
from streamx_core.config.signals import SIGNALS
from streamx_core.store.telemetry import concatenate_columns


def run_reference(scenario, steps, commands=()):
    """Run `scenario` in memory for `steps` steps, applying each (step, command) of `commands`. Return one block."""
    run, blocks = Run(scenario), []
    for step, command in commands:
        blocks.append(run.advance(step - run.step))
        run.apply(command)
    blocks.append(run.advance(steps - run.step))
    return Block(concatenate_columns(blocks), concatenate_columns([block.samples for block in blocks]))


def assert_same_steps(table, expected, rows=slice(None)):
    for name, signal in SIGNALS.items():
        assert np.asarray(table[name]).dtype == signal.dtype
        np.testing.assert_array_equal(table[name], expected[name][rows], err_msg=name)


def assert_same_samples(samples, expected):
    assert samples.keys() == expected.samples.keys()
    for name, values in samples.items():
        np.testing.assert_array_equal(values, expected.samples[name], err_msg=name)


def compute_expected_buckets(values, width):
    """Return the minimum, mean and maximum of the finite `values` in each bucket of `width` steps, as three rows."""
    groups = [values[start : start + width].astype(np.float32) for start in range(0, len(values), width)]
    finite = [group[np.isfinite(group)].astype(float) for group in groups]
    return np.array([(group.min(), group.mean(), group.max()) if len(group) else (np.nan,) * 3 for group in finite]).T


def assert_same_buckets(buckets, values, width):
    low, mean, high = compute_expected_buckets(values, width)
    np.testing.assert_array_equal(buckets[0], low)
    np.testing.assert_allclose(buckets[1], mean, rtol=1e-5, atol=1e-6)
    np.testing.assert_array_equal(buckets[2], high)
