"""A run on a CSV file: its predictions, regimes, forks and storage."""

import gc
import shutil

import numpy as np
import pandas as pd
import pytest

from streamx_core import InputError, Run, load_scenario
from streamx_core.store.folder import RunFolder
from streamx_core.store.forks import fork
from streamx_core.store.recording import Recording
from streamx_core.store.scenario import write_scenario
from streamx_core.store.telemetry import Telemetry

ROW_COUNT = 4_000
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=ROW_COUNT)
# A sine wave plus the previous value of X.
Y = np.sin(np.arange(ROW_COUNT) / 8) + np.r_[0, X[:-1]]


@pytest.fixture
def scenario(tmp_path):
    def scenario(y=Y, x=X, series=None, **fields):
        file = tmp_path / f"{len(list(tmp_path.glob('*.csv')))}.csv"
        pd.DataFrame({"x": x[: len(y)], "y": y}).to_csv(file, index=False)
        return {"series": {"file": str(file), "target": "y", **(series or {})}, "gamma": 0.9, **fields}

    return scenario


def run_to_end(spec):
    run = Run(spec)
    return run.advance(run.spec.steps)


def compute_realised(y, gamma, row):
    return np.average(y[row + 1 :], weights=gamma ** np.arange(len(y) - row - 1.0))


def compute_rmse(estimate, block):
    return np.sqrt(np.nanmean((estimate - block["realised"])[ROW_COUNT // 2 :] ** 2))


@pytest.mark.parametrize("learn", ["changes", "levels"])
@pytest.mark.parametrize("gamma", [0, 0.9, 0.99])
def test_predictions_beat_the_last_value_baseline(scenario, gamma, learn):
    block = run_to_end(scenario(gamma=gamma, series={"learn": learn}))
    assert block.steps == ROW_COUNT
    assert compute_rmse(block["prediction"], block) < 0.6 * compute_rmse(Y, block)


@pytest.mark.parametrize(("gamma", "missing"), [(0, 1), (0.9, 44), (0.99, 459)])
def test_realised_is_the_discounted_average_where_enough_future_is_left(scenario, gamma, missing):
    realised = run_to_end(scenario(gamma=gamma))["realised"]
    assert np.flatnonzero(np.isnan(realised)).tolist() == list(range(ROW_COUNT - missing, ROW_COUNT))
    for row in (0, 1_000, ROW_COUNT - missing - 1):
        assert realised[row] == pytest.approx(compute_realised(Y, gamma, row))


@pytest.mark.parametrize("series", [{}, {"view": "smoothed", "learn": "levels"}])
def test_later_rows_do_not_change_a_prediction(scenario, series):
    y, x = Y.copy(), X.copy()
    y[495:500] = x[:3] = np.nan
    reference = run_to_end(scenario(y, x, series))["prediction"]
    y[500:], x[500:] = 1e6, -1e6
    assert np.isfinite(reference).all()
    assert run_to_end(scenario(y, x, series))["prediction"][:500].tolist() == reference[:500].tolist()
    assert run_to_end(scenario(y[:500], x, series))["prediction"].tolist() == reference[:500].tolist()


@pytest.mark.parametrize(("gain", "offset"), [(1e-6, 0), (1e9, 0), (0.01, 1_000), (1, -50), (1e-20, 0), (1e90, 0)])
def test_predictions_are_equivariant_to_offset_and_scale(scenario, gain, offset):
    plain, moved = run_to_end(scenario()), run_to_end(scenario(gain * Y + offset, gain * X + offset))
    np.testing.assert_allclose((moved["prediction"] - offset) / gain, plain["prediction"], atol=0.02)


@pytest.mark.parametrize("learn", ["changes", "levels"])
def test_a_constant_is_predicted_exactly(scenario, learn):
    assert set(run_to_end(scenario(np.full(300, -7.25), series={"learn": learn}))["prediction"]) == {-7.25}


def test_the_smoothed_view_is_the_bias_corrected_average(scenario):
    run = Run(scenario(series={"view": "smoothed"}))
    run.advance(99)
    average = pd.Series((X[:100] - X[0]) / abs(X[1] - X[0])).ewm(alpha=0.001).mean()
    assert run.state_dict()["obs_stats.mean"][0] == pytest.approx(average.mean())


def test_realised_follows_the_current_regime_and_gamma(scenario):
    schedule = [
        {"at": 1_000, "command": "switch_regime", "regime": "other"},
        {"at": 1_500, "command": "set", "gamma": 0.5, "steps": 100},
    ]
    block = run_to_end(scenario(regimes={"other": {"reward": {"scale": -2, "shift": 30}}}, schedule=schedule))
    assert block["reward"][[999, 1_000]].tolist() == [Y[1_000], 30 - 2 * Y[1_001]]
    expected = [
        compute_realised(Y, 0.9, 999),
        *(30 - 2 * compute_realised(Y, g, row) for g, row in ((0.9, 1_000), (0.5, 1_500), (0.9, 1_600))),
    ]
    assert block["last_value_error"][1_000] == pytest.approx(abs(30 - 2 * Y[1_000] - expected[1]))
    np.testing.assert_allclose(block["prediction_error"], abs(block["prediction"] - block["realised"]), 1e-6)
    assert block["realised"][[999, 1_000, 1_500, 1_600]] == pytest.approx(expected)
    assert compute_rmse(block["prediction"], block) < 0.6 * compute_rmse(30 - 2 * Y, block)


def test_unsupported_settings_and_commands_are_rejected(scenario):
    for fields, message in [
        ({"gamma": 1}, "gamma: .*below 1"),
        ({"schedule": [{"at": 5, "command": "set", "gamma": 1}]}, "gamma: .*below 1"),
        ({"agent": "stream-q"}, "agent: .*stream-td"),
        ({"env": "CartPole-v1"}, "env: "),
    ]:
        with pytest.raises(InputError, match=message):
            Run(scenario(**fields))
    run = Run(scenario(steps=100))
    run.apply({"command": "extend", "steps": 10**6})
    assert run.runnable_steps == ROW_COUNT
    run.advance(ROW_COUNT)
    for attempt, message in [
        (lambda: run.advance(1), "has 4,000 rows"),
        (lambda: run.apply({"command": "extend", "steps": 1}), "has 4,000 rows"),
        (lambda: run.apply({"command": "set", "gamma": 1}), "below 1"),
        (run.evaluate, "no episodes"),
    ]:
        with pytest.raises(InputError, match=message):
            attempt()


def test_a_run_directory_holds_its_data_for_resuming_forking_and_repeating(scenario, tmp_path):
    spec = scenario(schedule=[{"at": 700, "command": "switch_regime", "regime": "noisy"}])
    expected = run_to_end(spec)
    with Recording.create(RunFolder(tmp_path / "first"), Run(spec).spec) as recording:
        (tmp_path / "0.csv").unlink()
        recording.write(recording.run.advance(1_500))
        assert recording.run.fork().advance(10)["prediction"].tolist() == expected["prediction"][1_500:1_510].tolist()
    del recording
    moved = RunFolder((tmp_path / "first").rename(tmp_path / "moved"))
    with Recording.resume(moved) as recording:
        recording.write(recording.run.advance(500))
    with fork(moved.path, tmp_path / "fork", step=1_800) as recording:
        shutil.rmtree(moved.path)
        recording.write(recording.run.advance(recording.run.runnable_steps))
    del recording
    forked = RunFolder(tmp_path / "fork")
    write_scenario(forked, tmp_path / "out" / "again.toml")
    assert str(tmp_path) not in forked.manifest_file.read_text() + (tmp_path / "out" / "again.toml").read_text()
    for columns in (Telemetry(forked).read(0, ROW_COUNT), run_to_end(load_scenario(tmp_path / "out" / "again.toml"))):
        for name in ("prediction", "realised", "td_error"):
            np.testing.assert_array_equal(columns[name], expected[name])

    gc.collect()  # While any run holds the data, its file is not read again.
    (tmp_path / "out" / "again-data.csv").write_text("x,y\n1,2\n3,4\n")
    with pytest.raises(InputError, match="is not the data that the run was made with"):
        Run(load_scenario(tmp_path / "out" / "again.toml"))
    with pytest.raises(InputError, match="already exists, and is not this run's data"):
        write_scenario(forked, tmp_path / "out" / "again.toml")


@pytest.mark.parametrize("outlier", [-9999, 1e6, 1e90])
def test_an_outlier_does_not_degrade_later_predictions(scenario, outlier):
    y, x = Y.copy(), X.copy()
    y[1_500] = x[1_200] = outlier
    clean, with_outlier = run_to_end(scenario()), run_to_end(scenario(y, x))
    assert with_outlier["realised"][ROW_COUNT // 2 :] == pytest.approx(clean["realised"][ROW_COUNT // 2 :], nan_ok=True)
    assert compute_rmse(with_outlier["prediction"], clean) < 0.7 * compute_rmse(Y, clean)
