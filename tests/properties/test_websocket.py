"""No message from a viewer closes its connection or corrupts its run."""

import json
import tomllib
import uuid

from hypothesis import given
from hypothesis import strategies as st

from tests.assertions import assert_same_steps, run_reference
from tests.backend.viewer import Viewer
from tests.properties.mutations import EVERY_COMMAND, JSON_ONLY, deterministic_settings, mutate_bytes, mutate_value

MESSAGES = [
    {"type": "view", "view": 7, "start": 10, "stop": 90, "buckets": 16},
    {"type": "view", "view": 8, "last": 50},
    {"type": "ack", "frame": 1},
    *EVERY_COMMAND,
]
TEXTS = st.sampled_from(MESSAGES).flatmap(
    lambda message: st.one_of(
        mutate_value(message, JSON_ONLY).map(json.dumps),
        st.just(json.dumps(message)),
        mutate_bytes(json.dumps(message)),
    )
)


def test_no_message_closes_the_connection_or_corrupts_the_run(server):
    run_id = server.start_run(steps=10**6, pace=500)

    @deterministic_settings(80)
    @given(st.lists(TEXTS, min_size=3, max_size=6))
    def check(texts):
        with Viewer(server, run_id) as viewer:
            viewer.receive_until("hello")
            last_id = str(uuid.uuid4())
            for text in texts:
                viewer.socket.send(text)
            # Commands are answered in order, so all have been dealt with once this one is.
            viewer.send(command="set_pace", pace=500, id=last_id)
            while (message := viewer.receive()).get("id") != last_id:
                assert message["type"] != "error" or message["detail"]
            assert message["type"] == "reply", message
            viewer.send(type="view", view=-99, start=0, stop=1)
            viewer.receive_until("frame", lambda header: header["view"] == -99)

    check()
    server.send_command(run_id, "extend", steps=10**6)
    server.wait_for_run(run_id, step=server.send_command(run_id, "advance")["step"] + 1)
    steps = server.send_command(run_id, "stop")["step"]
    scenario = tomllib.loads(server.http.get(f"/api/runs/{run_id}/scenario").text)
    assert len(scenario["schedule"]) > 20
    assert_same_steps(server.export_table(run_id), run_reference(scenario, steps))
