import numpy as np
import pytest

from streamx_core.config.signals import SIGNALS
from streamx_core.store.aggregates import ZoomReader
from streamx_core.store.buckets import COUNT, FAULTS, compute_buckets, compute_series_values, merge_buckets
from streamx_core.store.samples import Samples
from streamx_core.store.telemetry import Telemetry
from tests.assertions import assert_same_buckets
from tests.core.store.reference_run import STEPS, get_reference

NAN, INF = np.nan, np.inf


@pytest.mark.parametrize("width", [2**power for power in (0, 1, 5, 6, 7, 9, 11, 12, 15, 18, 19, 36)])
def test_buckets_of_any_width_match_the_steps(finished_run, width):
    zoom, steps, rng = ZoomReader(Telemetry(finished_run)), get_reference(), np.random.default_rng(width)
    names = [series.name for series in zoom.series]
    has_xi = ~np.isnan(steps["xi"])
    expected = {name: steps[name] for name in ("td_error", "episode_return", "xi", "regime")} | {
        "overshoot": np.where(has_xi, steps["xi"] > 1, NAN),
        "over_bound": np.where(has_xi, steps["xi"] > steps["xi_bound"], NAN),
    }
    for stop in (STEPS, int(rng.integers(1, STEPS))):
        start = max(stop // width - 200, 0) * width
        buckets = zoom.read_buckets(start, stop, width)
        assert not buckets[..., FAULTS].any()
        assert buckets[:, names.index("reward"), COUNT].sum() == stop - start
        for name, values in expected.items():
            assert_same_buckets(buckets[:, names.index(name)].T, values[start:stop], width)


def test_faults_are_counted_and_missing_values_are_not():
    values = np.array([[1, NAN, 3, INF, NAN, NAN, NAN, -INF, 8]] * 2, np.float32)
    buckets = compute_buckets(values, 4, [SIGNALS["td_error"], SIGNALS["episode_return"]])
    np.testing.assert_array_equal(buckets[:, 0], [[1, 2, 3, 2, 2], [NAN, NAN, NAN, 4, 0], [8, 8, 8, 0, 1]])
    np.testing.assert_array_equal(buckets[:, 1, FAULTS], [1, 1, 0])
    np.testing.assert_array_equal(merge_buckets(buckets, 4)[0], [[1, 4, 8, 6, 3], [1, 4, 8, 2, 3]])


def test_a_rate_is_missing_where_its_signal_or_threshold_is_missing():
    columns = {"step": np.arange(4), "xi": np.array([2, 0.7, NAN, 0.1]), "xi_bound": np.array([NAN, 0.5, 0.5, 0.5])}
    values = compute_series_values(columns, [SIGNALS["xi"], SIGNALS["xi_bound"]])
    np.testing.assert_array_equal(values[2:], [[1, 0, NAN, 0], [NAN, 1, NAN, 0]])
    assert len(compute_series_values(columns, [SIGNALS["xi"]])) == 2


def test_one_outlier_in_a_million_steps_stays_visible():
    values = np.zeros((1, 2**20), np.float32)
    values[0, [123_456, 654_321, 654_322]] = NAN, 3e38, 3e38
    ((bucket,),) = merge_buckets(compute_buckets(values, 64, [SIGNALS["td_error"]]), 2**14)
    np.testing.assert_allclose(bucket, [0, 6e38 / (2**20 - 1), 3e38, 1, 2**20 - 1], rtol=1e-6)


def test_each_bucket_gets_its_last_sample(finished_run):
    progress = finished_run.progress()
    samples = Samples(finished_run, progress.sample_sizes)
    last_samples = samples.read_last_per_bucket(progress.samples, first_bucket=18, count=5, width=64, lead_in=True)
    assert last_samples["step"].tolist() == [1_100, 1_200, 1_234, 1_300, 1_400]
    last_at_1234 = np.flatnonzero(get_reference().samples["step"] == 1_234)[-1]
    np.testing.assert_array_equal(last_samples["obs_mean"][2], get_reference().samples["obs_mean"][last_at_1234])
    assert samples.read_last_per_bucket(progress.samples, 1_201, 20, 1, lead_in=False)["step"].tolist() == []
