import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import pairwise

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed

from streamx_backend.api.frame_encoder import compute_span
from streamx_core.config.signals import SAMPLES, SIGNALS
from streamx_core.protocol.messages import MAX_FRAMES_IN_FLIGHT, View
from tests.assertions import assert_same_buckets, assert_same_steps, run_reference
from tests.backend.viewer import Viewer

STEPS = 150_000
SCENARIO = {"steps": STEPS, "schedule": [{"at": 70_000, "command": "switch_regime", "regime": "inverted"}]}


@pytest.fixture(scope="module")
def reference():
    return run_reference(SCENARIO, STEPS)


@pytest.fixture(scope="module")
def finished_run(backend):
    run_id = backend.start_run(**SCENARIO)
    backend.wait_for_run(run_id, "finished")
    return run_id


def assert_viewer_matches(viewer, reference, stop):
    """Assert that `viewer` has the buckets of `reference` from its first up to `stop`, and each one's last sample."""
    width, first = viewer.headers[-1]["width"], min(viewer.buckets)
    for name in ("td_error", "episode_return", "regime", "critic_scale"):
        assert_same_buckets(viewer.get_buckets(name), reference[name][first * width : stop], width)
    steps = reference.samples["step"].tolist()
    last_rows = {max(step // width, first - 1): row for row, step in enumerate(steps) if step < stop}
    assert {step: sample["obs_std"].tolist() for step, sample in viewer.samples.items()} == {
        steps[row]: reference.samples["obs_std"][row].tolist() for row in last_rows.values()
    }


def test_a_late_viewer_receives_the_history_from_step_0(server, finished_run, reference):
    with Viewer(server, finished_run) as viewer:
        hello, events, state, frame = (viewer.receive() for _ in range(4))
        assert viewer.socket.response.headers.get("sec-websocket-extensions") is None
    assert hello["run"] == server.get_run(finished_run)
    assert viewer.series == [*SIGNALS, "overshoot", "over_bound"]
    assert [sample["name"] for sample in hello["samples"]] == list(SAMPLES)
    assert [(event["step"], event["summary"]) for event in events["events"]] == [(70_000, "switch to inverted")]
    assert state["run"]["status"] == "finished"
    assert (frame["reset"], frame["first"], frame["width"], frame["count"]) == (True, 0, 256, 586)
    assert frame["picture"]["strokes"]
    assert_viewer_matches(viewer, reference, STEPS)


@pytest.mark.parametrize(
    ("view", "width", "first", "stop"),
    [
        ({"start": 69_990, "stop": 70_030}, 1, 69_990, 70_030),
        ({"start": 131_000, "stop": 131_601}, 2, 65_500, 131_602),
        ({"start": 1_000, "stop": 100_000, "buckets": 16}, 8_192, 0, 106_496),
        ({"start": 149_000, "stop": 151_000}, 4, 37_250, STEPS),
        ({"last": 600}, 1, 149_400, STEPS),
        ({"last": 10**12}, 256, 0, STEPS),
        ({"stop": 10**12}, 2**31, 0, STEPS),
    ],
)
def test_any_view_of_the_history_is_exact(server, finished_run, reference, view, width, first, stop):
    with Viewer(server, finished_run) as viewer:
        frame = viewer.request_view(**view)
    assert (frame["reset"], frame["width"], frame["first"]) == (True, width, first)
    assert_viewer_matches(viewer, reference, stop)


def test_a_view_of_the_future_is_empty(server, finished_run):
    with Viewer(server, finished_run) as viewer:
        assert viewer.request_view(start=10**12)["count"] == 0


def test_a_sliding_window_keeps_its_width_and_its_limit():
    for last in (16, 17, 31, 32, 33, 1_000):
        spans = [compute_span(View(last=last, buckets=16), step, 1) for step in range(last, last + 200)]
        assert len({span.width for span in spans}) == 1
        assert max(-(-span.stop // span.width) - span.first for span in spans) <= 16


def test_live_frames_add_up_to_the_record_and_a_frozen_viewer_changes_nothing(server):
    scenario = SCENARIO | {"schedule": [{"command": "pause"}, *SCENARIO["schedule"]]}
    stops = [0, 1, 100, 550, 650, 651, 681, 20_681, 21_458, STEPS]
    advances = [(start, {"command": "advance", "steps": stop - start}) for start, stop in pairwise(stops)]
    reference = run_reference(scenario, STEPS, advances)
    run_id = server.start_run(**scenario)
    with Viewer(server, run_id) as live, Viewer(server, run_id, acknowledge=False) as frozen:
        frozen.receive_until("frame")
        for (_, command), stop in zip(advances, stops[1:], strict=True):
            live.send(**command)
            live.receive_until("frame", lambda header, stop=stop: header["step"] == stop)
            assert_viewer_matches(live, reference, stop)
        assert any(not header["reset"] and header["first"] > 0 for header in live.headers)

        frozen.receive_until("state", lambda state: state["run"]["status"] == "finished")
        frozen.receive_until("state")
        assert len(frozen.headers) == MAX_FRAMES_IN_FLIGHT
        frozen.send(type="ack", frame=MAX_FRAMES_IN_FLIGHT)
        assert frozen.receive_until("frame")["step"] == STEPS
        assert_viewer_matches(frozen, reference, STEPS)
    assert_same_steps(server.export_table(run_id), reference)


def test_a_command_gets_its_reply_and_every_viewer_sees_its_event(server):
    run_id = server.start_run(pace=2_000)
    with Viewer(server, run_id) as sender, Viewer(server, run_id) as other:
        sender.send(command="define_regime", regime="moon", definition={"physics": {"gravity": 0.2}}, id="a")
        sender.send(command="switch_regime", regime="moon", id="b")
        sender.send(command="switch_regime", regime="base", at=900_000, id="c")
        replies = [sender.receive_until("reply") for _ in range(3)]
        assert [(reply["id"], reply["scheduled"]) for reply in replies] == [("a", False), ("b", False), ("c", True)]

        events = other.receive_until("events", lambda message: message["pending"])
        assert [event["step"] for event in other.events] == [reply["step"] for reply in replies[:2]]
        assert [command["at"] for command in events["pending"]] == [900_000]
        assert (events["regimes"][-1]["name"], events["regimes"][-1]["summary"]) == ("moon", "physics.gravity = 0.2")
        other.receive_until("state", lambda state: state["run"]["regime"] == "moon")
        other.receive_until("frame", lambda header: header["step"] > replies[1]["step"])
        assert other.get_buckets("regime")[2, -1] == len(events["regimes"]) - 1


def test_twenty_viewers_that_command_at_once_agree_on_one_history(server):
    scenario = {"pace": 5_000, "seed": 4}
    run_id = server.start_run(**scenario)
    commands = [{"command": "set", "lam": (number + 1) / 100, "id": f"own {number}"} for number in range(20)]
    shared = {"command": "reset", "parts": ["critic"], "id": "sent by all"}

    def send_commands(viewer, command):
        viewer.send(**command)
        viewer.send(**shared)
        replies = {}
        while len(replies) < 2 or len(viewer.events) < 21:
            if (message := viewer.receive())["type"] == "reply":
                replies[message["id"]] = message["step"]
        return replies

    with ExitStack() as stack, ThreadPoolExecutor(20) as pool:
        viewers = [stack.enter_context(Viewer(server, run_id, max_queue=None)) for _ in commands]
        replies = list(pool.map(send_commands, viewers, commands))

    history = viewers[0].events
    assert all(viewer.events == history for viewer in viewers)
    logged = {event["command"]["id"]: event["step"] for event in history}
    assert len(logged) == len(history) == 21
    assert all(reply.items() <= logged.items() for reply in replies)
    steps = server.send_command(run_id, "stop")["step"]
    applied = [(event["step"], event["command"]) for event in history]
    assert_same_steps(server.export_table(run_id), run_reference(scenario, steps, applied))


def test_a_coarse_run_is_viewed_down_to_its_grain(server):
    scenario = {"steps": 1_000, "grain": 64}
    run_id = server.start_run(**scenario)
    server.wait_for_run(run_id, "finished")
    with Viewer(server, run_id) as viewer:
        header = viewer.request_view(start=100, stop=1_000, buckets=4_096)
    assert (header["width"], header["first"]) == (64, 1)
    assert_same_buckets(viewer.get_buckets("td_error"), run_reference(scenario, 1_000)["td_error"][64:], 64)


def test_bad_messages_are_rejected_and_the_connection_stays_open(server, idle_run):
    invalid_messages = {
        "": "not valid JSON",
        b"\x00\xff": "not valid JSON",
        "[1]": 'a "command" or a "type"',
        '{"type": "veiw"}': 'Did you mean "view"',
        '{"type": "view", "buckets": 1000000}': "buckets: ",
        '{"type": "view", "start": 9, "stop": 9}': "stop: should be greater than start",
        '{"type": "ack"}': "frame: this field is required",
        '{"command": "pause", "id": "\\ud800"}': "id: ",
        '{"command": "advance", "steps": -1, "id": "mine"}': "steps: ",
        '{"command": "switch_regime", "regime": "mars", "id": "mine"}': 'no regime "mars"',
    }
    with Viewer(server, idle_run) as viewer:
        for message, explanation in invalid_messages.items():
            viewer.socket.send(message)
            error = viewer.receive_until("error")
            assert explanation in error["detail"]
            assert error["id"] == ("mine" if "mine" in str(message) else None)
        viewer.request_view(start=90)
        np.testing.assert_array_equal(viewer.get_buckets("step")[1], range(90, 100))


def test_an_unknown_or_deleted_run_closes_the_socket_with_4404(server):
    # The viewer sends no acknowledgements, since one for a buffered frame could follow the close.
    run_id = server.start_run(pace=2_000)
    with Viewer(server, run_id, acknowledge=False) as connected, Viewer(server, "nobody") as unknown:
        connected.receive_until("frame")
        server.http.delete(f"/api/runs/{run_id}")
        for viewer in (connected, unknown):
            assert "there is no run" in viewer.receive_until("error")["detail"]
            with pytest.raises(ConnectionClosed) as closed:
                viewer.receive()
            assert closed.value.rcvd.code == 4404


def test_a_damaged_telemetry_file_fails_only_the_views_that_read_it(server, finished_run, reference):
    shutil.copytree(server.data / finished_run, server.data / "a copy", ignore=shutil.ignore_patterns("tail"))
    min((server.data / "a copy" / "telemetry").iterdir()).write_bytes(b"")
    with Viewer(server, "a%20copy") as viewer:
        viewer.send(type="view", start=0, stop=100)
        assert "0.parquet is missing or damaged" in viewer.receive_until("error")["detail"]
        viewer.request_view(last=100)
        assert_viewer_matches(viewer, reference, STEPS)
    assert server.http.get("/api/runs/a copy/export").status_code == 409
