"""Histograms, checked against the exported steps."""

import numpy as np
import pytest

SPLIT, STEPS = 1_000, 2_500
SCENARIO = {
    "steps": STEPS,
    "regimes": {"rich": {"reward": {"scale": 100}}},
    "schedule": [{"command": "switch_regime", "regime": "rich", "at": SPLIT}],
}


def start_finished_run(server, **scenario):
    run_id = server.start_run(**SCENARIO, **scenario)
    server.wait_for_run(run_id, "finished")
    return run_id


def request_histogram(server, run_id, **query):
    return server.http.get(f"/api/runs/{run_id}/histogram", params=query)


def test_counts_are_those_of_the_recorded_steps(server):
    run_id = start_finished_run(server)
    table = server.export_table(run_id)
    table["overshoot"] = (table["xi"] > 1).where(table["xi"].notna()).astype(float)
    for signal in ("td_error", "critic_scale", "episode_return", "reward", "overshoot", "realised"):
        histogram = request_histogram(server, run_id, signal=signal, start=10, split=SPLIT, stop=10**9).json()
        edges = np.array(histogram["edges"])
        assert histogram["axis"] == ("log" if signal == "critic_scale" else "linear")
        assert (np.diff(edges) > 0).all()
        for distribution, (start, stop) in zip(histogram["distributions"], [(10, SPLIT), (SPLIT, STEPS)], strict=True):
            values = table[signal][start:stop].dropna().astype(float)
            assert distribution == {
                "start": start,
                "stop": stop,
                "counts": np.histogram(values, edges)[0].tolist(),
                "below": (values < edges[0]).sum(),
                "above": (values > edges[-1]).sum(),
                "missing": stop - start - len(values),
                "mean": pytest.approx(values.mean()) if len(values) else None,
                "median": pytest.approx(values.median()) if len(values) else None,
            }
            assert sum(distribution["counts"]) >= 0.99 * len(values)


@pytest.mark.slow
def test_coarse_grain_counts_row_means_and_omits_the_row_of_the_split(server):
    run_id = start_finished_run(server, grain=64)
    histogram = request_histogram(server, run_id, signal="reward", split=SPLIT).json()
    assert histogram["grain"] == 64
    rows = [(side["start"], side["stop"], sum(side["counts"]), side["mean"]) for side in histogram["distributions"]]
    assert rows == [(0, 960, 15, 1), (1_024, 2_496, 23, 100)]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"signal": "td_eror"}, "td_error"),
        ({"signal": "reward", "start": 50, "stop": 40}, "stop: should be at least start (50), not 40"),
        ({"signal": "reward", "start": 50, "split": 40}, "split: should be from start (50)"),
        ({"signal": "reward", "bins": 0}, "bins: "),
    ],
)
def test_invalid_query_is_rejected(backend, idle_run, query, message):
    response = request_histogram(backend, idle_run, **query)
    assert response.status_code == 422
    assert message in response.json()["detail"]
