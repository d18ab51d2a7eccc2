"""Runs whose history the page cannot take from the command log alone."""

import json
import shutil

from playwright.sync_api import expect

from tests.backend.api.test_long_history import build_schedule


def test_steps_before_the_newest_events_are_shaded_from_the_regime_signal(live, open_run):
    switch = {"command": "switch_regime", "regime": "heavy", "at": 2_000}
    *resets, cycle = build_schedule(["actor_trace", "critic_trace"])
    open_run("finished", steps=20_000, schedule=[switch, *resets, cycle | {"at": 4_000}])
    expect(live.log).to_contain_text("and more than")
    live.zoom(0, 3_999)
    top_row = live.read_pixels("Episode return")[0]
    base, heavy = top_row[len(top_row) // 4], top_row[3 * len(top_row) // 4]
    assert base[3] < 255 == heavy[3]


def test_the_page_shows_where_exactness_ends(server, live):
    run_id = server.start_run(steps=3_000)
    server.wait_for_run(run_id, "finished")
    moved = shutil.copytree(
        server.data / run_id, server.data / ".moved", ignore=shutil.ignore_patterns("*.safetensors")
    )
    manifest = json.loads((moved / "run.json").read_text())
    # A different seed simulates a different processor: no step can be recomputed exactly.
    manifest["spec"]["seed"], manifest["versions"]["processor"] = 1, "other"
    (moved / "run.json").write_text(json.dumps(manifest))
    moved.rename(server.data / "moved")
    server.send_command("moved", "extend", steps=1_000)
    assert server.wait_for_run("moved", "finished", step=4_000)["exact_until"] == 3_000
    live.open(f"{server.url}/?run=moved")
    expect(live.page.get_by_text("Exact only before step 3,000")).to_be_visible()
    expect(live.log).to_contain_text("as processor was other and is")
