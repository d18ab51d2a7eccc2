import signal
from pathlib import Path

import pytest
from playwright.sync_api import expect

from streamx_core import load_run
from tests.core.attachment.scripts import start_script
from tests.servers import TIMEOUT_SECONDS

pytestmark = pytest.mark.slow
EXAMPLE = Path(__file__).parents[2] / "examples/attached_stream_ac.py"


def interrupt_script(script, live):
    script.send_signal(signal.SIGINT)
    script.wait(TIMEOUT_SECONDS)
    expect(live.status).to_have_text("ended")


def test_page_steers_the_regime_and_traces_of_a_torch_script(server, live):
    with start_script(server.data / "torch", EXAMPLE) as script:
        live.open(f"{server.url}/?run=torch")
        live.get_button("Pause").click()
        pause_step = live.wait_for_reply("Pause")
        # The traces are reset at the end of each episode anyway, so choose a step within one.
        while load_run(server.data / "torch").read_signals()["episode_return"][-6:].count():
            server.send_command("torch", "advance")
            pause_step = server.wait_for_run("torch", "paused", pause_step + 1)["step"]
        live.get_button("big_rewards").click()
        assert live.wait_for_reply("Switch to big_rewards") == pause_step
        live.intervene("set", critic_kappa=8)
        expect(live.learner).to_contain_text("critic_kappa = 8")
        live.get_button("Reset critic trace").click()
        assert live.wait_for_reply("Reset critic trace") == pause_step
        live.get_button("Resume").click()
        live.wait_until_drawn(lambda drawn: drawn["step"] > pause_step + 50)
        expect(live.get_panel("Value")).to_be_visible()
        expect(live.agent_summary).to_contain_text("cannot be forked")
        for name in ("What if…", "Inspect…", "Extend"):
            expect(live.get_button(name)).to_be_hidden()
        expect(live.page.get_by_role("button", name="Diagnose")).to_have_count(0)
        interrupt_script(script, live)

    table = server.export_table("torch")
    assert table["reward"].tolist() == [1] * pause_step + [10] * (len(table) - pause_step)
    before, after = table.iloc[pause_step - 1], table.iloc[pause_step]
    assert after["critic_trace_l1"] < 0.7 * before["critic_trace_l1"]
    for row, kappa in ((before, 2), (after, 8)):
        bound = kappa * max(abs(row["td_error"]), 1) * row["critic_trace_l1"]
        assert 1 / row["critic_scale"] == pytest.approx(bound, rel=1e-4)


def test_action_adds_a_panel_and_the_run_can_be_compared(server, live):
    with start_script(server.data / "mine") as script:
        live.open(f"{server.url}/?run=mine")
        expect(live.get_panel("Rate")).to_be_visible()
        expect(live.get_panel("click_count")).to_be_hidden()
        live.get_button("count click").click()
        click_step = live.wait_for_reply("count click")
        expect(live.get_legend_value("click_count", "click_count")).to_have_text("1")
        interrupt_script(script, live)
    assert server.export_table("mine")["click_count"].first_valid_index() == click_step

    other = server.start_run(steps=500)
    server.wait_for_run(other, "finished")
    live.open(f"{server.url}/compare?run=mine&run={other}")
    expect(live.get_run_entry("A")).to_contain_text("agent = script")
    returns = live.download_csv("Episode return")
    assert set(returns["curve"]) == {"A mine", "B Stream AC"}
