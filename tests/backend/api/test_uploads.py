"""`streamx predict`, and uploads."""

import os
import tomllib
from contextlib import nullcontext
from threading import Thread

import numpy as np
import pandas as pd
import pytest

from streamx_backend.cli import predict
from streamx_backend.cli.app import app
from streamx_core import InputError, Run, load_scenario
from streamx_core.protocol.upload import MAX_UPLOAD_BYTES, SERVED_DIRECTORY_VARIABLE
from streamx_core.series import cells
from tests.backend.command_line import run_streamx
from tests.servers import Server

TABLE = pd.DataFrame(
    {"day": pd.date_range("2020-01-01", periods=600), "x": np.arange(600) % 7, "=y": np.sin(np.arange(600) / 5) + 20}
)
CSV = TABLE.to_csv(index=False)
ASCII_ENVIRONMENT = os.environ | {"PYTHONIOENCODING": "ascii"}


def test_predict_writes_a_row_for_each_row_and_the_true_errors(tmp_path):
    saved = TABLE.assign(città="Köln")
    saved.loc[[0, 100], "=y"] = np.nan
    text = "\ufeffA title\r\n" + saved[::-1].to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    (tmp_path / "in.csv").write_bytes(text.encode())
    output = run_streamx(
        "predict", "in.csv", "--target", " =Y", "--gamma", 0.5, "--out", "out.csv", cwd=tmp_path, env=ASCII_ENVIRONMENT
    )
    for note in ("in reverse", "Columns used: x, =y.", r"citt\xe0 (text)", "before them: 1 in =y", "get no prediction"):
        assert note in output
    out = pd.read_csv(tmp_path / "out.csv", parse_dates=["day"])
    assert list(out) == ["day", "'=y", "prediction", "realised"]
    assert out["day"].tolist() == TABLE["day"].tolist()
    np.testing.assert_allclose(out["'=y"], saved["=y"])
    assert out["prediction"].notna().tolist() == [False] + [True] * 599
    for label, column in (("Stream TD", "prediction"), ("last value", "'=y")):
        error = np.sqrt(((out[column] - out["realised"])[300:] ** 2).mean())
        assert float(output.split(label)[-1].split()[0]) == pytest.approx(error, rel=1e-3)


def test_predict_never_writes_over_its_input(tmp_path):
    (tmp_path / "in.csv").write_text(CSV)
    (tmp_path / "link.csv").symlink_to("in.csv")
    output = run_streamx("predict", "link.csv", "--target", "x", "--out", "in.csv", cwd=tmp_path, status=2)
    assert "the data file itself" in output
    assert (tmp_path / "in.csv").read_text() == CSV


def test_predict_does_not_overwrite_the_data_of_a_stored_run(tmp_path):
    for name in ("in.csv", "data.csv", "run.json"):
        (tmp_path / name).write_text(CSV)
    output = run_streamx("predict", "in.csv", "--target", "x", "--out", "data.csv", cwd=tmp_path, status=2)
    assert "part of the record" in output
    assert (tmp_path / "data.csv").read_text() == CSV


def test_predict_keeps_every_time_column_with_its_row(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for module, name, size in (
        (cells, "_BLOCK_BYTES", 500),
        (cells, "_BATCH_BYTES", 2_000),
        (predict, "_BLOCK_STEPS", 70),
    ):
        monkeypatch.setattr(module, name, size)
    times = pd.date_range("2021-03-01", periods=600, freq="h")
    table = pd.DataFrame({"Date": times.strftime("%d/%m/%Y"), "Time": times.strftime("%H.%M.%S"), "y": TABLE["=y"]})
    table.loc[200:210, "y"] = np.nan
    table.iloc[np.arange(600).reshape(-1, 24)[::-1].ravel()].to_csv("in:1.csv", index=False, na_rep="-200")
    arguments = ["predict", "in:1.csv", "--target", "y", "--gamma", "0.5", "--out", "kappa:3.csv", "--missing", "-200"]
    app([*arguments, "--time", "Time", "--time", "Date", "--decimal", ".", "--header-row", "1"], standalone_mode=False)
    out = pd.read_csv(tmp_path / "kappa:3.csv")
    pd.testing.assert_frame_equal(out[["Date", "Time", "y"]], table)
    rmse = np.sqrt(((out["prediction"] - out["realised"])[300:] ** 2).mean())
    assert f"Stream TD   {rmse:.4g}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("header", "time_format", "frequency"), [("year;month", "%Y;%-m", "MS"), ("Date;Time", "%d/%m/%Y;%H.%M.%S", "h")]
)
def test_predict_writes_both_time_columns_by_default(header, time_format, frequency, tmp_path):
    times = pd.date_range("2021-03-01", periods=48, freq=frequency).strftime(time_format)
    (tmp_path / "in.csv").write_text(f"{header};y\n" + "".join(f"{time};{i},5\n" for i, time in enumerate(times)))
    app(["predict", str(tmp_path / "in.csv"), "--target", "y", "--out", str(tmp_path / "o.csv")], standalone_mode=False)
    out = pd.read_csv(tmp_path / "o.csv", dtype=str)
    assert out[header.split(";")].agg(";".join, axis=1).tolist() == times.tolist()


def test_predict_reads_a_pipe_and_writes_time_cells_as_text(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    Thread(target=pipe.write_text, args=("label,x,y\n=1+1,1,5\n@b,2,6\nc,4,7\n",), daemon=True).start()
    options = ["--time", "label", "--order", "newest-first", "--out", str(tmp_path / "out.csv")]
    app(["predict", str(pipe), "--target", "y", *options], standalone_mode=False)
    assert pd.read_csv(tmp_path / "out.csv")[["label", "y"]].to_numpy().tolist() == [["c", 7], ["'@b", 6], ["'=1+1", 5]]


def test_a_run_on_an_upload_is_reproduced_by_its_downloaded_scenario_and_data(server, tmp_path):
    upload = server.http.post("/api/uploads", params={"name": "../my data.csv"}, content=CSV).json()
    assert (upload["rows"], upload["columns"]) == (600, ["x", "=y"])
    run_id = server.start_run(series={"file": upload["file"], "target": "=y"}, gamma=0.5)
    assert server.wait_for_run(run_id, "finished")["step"] == 600
    scenario = server.http.get(f"/api/runs/{run_id}/scenario").text
    data, name = server.http.get(f"/api/runs/{run_id}/data"), tomllib.loads(scenario)["series"]["file"]
    assert (data.text, data.headers["content-disposition"]) == (CSV, f'attachment; filename="{name}"')
    (tmp_path / name).write_text(data.text)
    (tmp_path / "run.toml").write_text(scenario)
    replayed = Run(load_scenario(tmp_path / "run.toml")).advance(600)
    assert server.export_table(run_id)["prediction"].tolist() == replayed["prediction"].tolist()

    pair = server.post(f"/api/runs/{run_id}/what-if", step=300, commands=[{"command": "reset", "parts": ["critic"]}])
    for branch, same in (("control", True), ("treated", False)):
        assert server.wait_for_run(pair[branch]["id"], "finished")["step"] == 600
        assert (
            server.export_table(pair[branch]["id"])["prediction"].tolist() == replayed["prediction"].tolist()
        ) == same
    other = server.start_run(series={"file": upload["file"], "target": "x"}, gamma=0.5)
    fields = server.http.get("/api/comparison", params={"run": [run_id, other]}).json()["fields"]
    assert fields == {"series.target": ["=y", "x"]}


def test_a_request_can_name_only_an_upload(server):
    (server.data / "own.csv").write_text(CSV)
    for file in (str(server.data / "own.csv"), "../own.csv", "own.csv"):
        reply = server.http.post("/api/runs", json={"series": {"file": file, "target": "x"}})
        assert (reply.status_code, "there is no upload" in reply.text) == (422, True)


def test_a_servers_processes_read_no_series_but_uploads_and_runs(tmp_path, monkeypatch):
    monkeypatch.setenv(SERVED_DIRECTORY_VARIABLE, str(tmp_path / "runs"))
    served = ("runs/a/data.csv", "runs/experiments/b/data.csv")
    for name in (*served, "data.csv", "runs/own.csv", "runs/a/own.csv", "runs/../data.csv", "runs/a/b/data.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(CSV)
        spec = {"series": {"file": f"{tmp_path}/{name}", "target": "x"}}
        with nullcontext() if name in served else pytest.raises(InputError, match="reads only uploads"):
            Run(spec)


@pytest.mark.slow
def test_a_restarted_server_does_not_duplicate_its_initial_series_run(tmp_path):
    (tmp_path / "in.csv").write_text(CSV)
    (tmp_path / "run.toml").write_text('pace = 1\nseries = { file = "in.csv", target = "x" }')
    for _ in range(2):
        with Server(tmp_path / "runs", tmp_path / "run.toml", command="serve") as server:
            assert [(run["env"], run["steps"]) for run in server.list_runs()] == [("series", 600)]


def test_a_bad_cell_blocks_only_its_own_column(server):
    text = CSV.replace("2020-01-03,2", "2020-01-03,two")
    upload = server.http.post("/api/uploads", content=text).json()
    assert upload["columns"] == ["=y"]
    assert 'line 4, column "x"' in upload["problems"][0]
    series = {"file": upload["file"], "target": "=y"}
    for reply in (
        server.http.post("/api/uploads", params={"inputs": ["x"]}, content=text),
        server.http.post("/api/runs", json={"series": series}),
    ):
        assert (reply.status_code, 'line 4, column "x"' in reply.json()["detail"]) == (422, True)
    assert server.wait_for_run(server.start_run(series=series | {"inputs": ["=y"]}), "finished")["step"] == 600


def test_an_upload_has_a_preview_and_its_options_are_the_defaults_of_its_runs(server):
    text = "batch;v\n" + "".join(f"b{row};{'-200' if row in (1, 5) else f'10.{row:03}'}\n" for row in range(20))
    options = {"order": "newest-first"}
    for name, value in (("decimal", ","), ("missing", -200)):
        assert f"--{name}" in server.http.post("/api/uploads", params=options, content=text).json()["detail"]
        options[name] = value
    upload = server.http.post("/api/uploads", params=options, content=text).json()
    assert [cell for (cell,) in upload["preview"]] == ["v", 10019, 10018, 10017, 10016, 10003, 10002, None, 10000]
    run_id = server.start_run(series={"file": upload["file"], "target": "v"})
    server.wait_for_run(run_id, "finished")
    assert server.export_table(run_id)["reward"].tolist()[-4:] == [10002, 10002, 10000, 10000]
    assert not list((server.data / ".uploads").glob(".*"))


def test_a_huge_upload_is_rejected(server):
    reply = server.http.post("/api/uploads", content=(bytes(2**20) for _ in range(MAX_UPLOAD_BYTES // 2**20 + 1)))
    assert (reply.status_code, "at most 200 MiB" in reply.text) == (413, True)
