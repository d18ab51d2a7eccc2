"""The page sends exactly the command that its forms show, once."""

import pytest
from playwright.sync_api import expect

from streamx_core.store.folder import RunFolder
from tests.browser.live_page import build_paused_schedule

VALID_NUMBERS = {
    **dict.fromkeys(["1e6", "1M", "1,000,000", "1_000_000", "1 000 000", "+1E+3k", "1,000k"], 1_000_000),
    "50k": 50_000,
    "1.5M": 1_500_000,
    "1.1k": 1_100,
    "1\N{NARROW NO-BREAK SPACE}000": 1_000,
}
INVALID_NUMBERS = ["1m", "0x10", "1,00", "1,000_000", "1 0", "1e", "k", "Infinity", "1e999", "1e-999", "1.2.3"]
DECIMAL_COMMAS = ["0,5", "1,5", "0,500"]


def read_sent_commands(server, run_id):
    entries = RunFolder(server.data / run_id).read_commands()
    return [
        {"command": entry.command.command}
        | entry.command.model_dump(mode="json", exclude_defaults=True, exclude={"id"})
        for entry in entries
    ]


def test_forms_send_what_they_preview_and_no_earlier_choice(server, page, live, open_run):
    saves = [{"command": "save", "name": name} for name in ("s1", "s2")]
    run_id = open_run("paused", schedule=build_paused_schedule(100, *saves))
    expected = []

    def send_previewed_command(command):
        assert live.read_preview() == [command]
        live.get_button("Send").dblclick()
        expect(live.editor).to_be_hidden()
        expected.append(command)

    for name, fields, sent_fields in [
        ("reset", {"parts": ["critic"]}, {"parts": ["critic"]}),
        ("reset", {"parts": ["obs_stats"]}, {"parts": ["obs_stats"]}),
        ("switch_regime", {"regime": "heavy", "over": "5k"}, {"regime": "heavy", "over": 5_000}),
        ("switch_regime", {"regime": "weak"}, {"regime": "weak"}),
    ]:
        live.get_button("Intervene…").click()
        live.fill_command(name.replace("_", " "), **fields)
        send_previewed_command({"command": name, **sent_fields})
    for name in ("s1", "s2"):
        live.get_button(f"saved: {name}").click()
        send_previewed_command({"command": "restore", "name": name})

    # The sidebar's timing applies to the dialog's command, and to no later one.
    live.set_timing("at step", 500)
    live.get_button("Intervene…").click()
    expect(live.get_field("When")).to_have_count(1)
    live.fill_command("freeze", parts=["actor"])
    send_previewed_command({"command": "freeze", "parts": ["actor"], "at": 500})
    live.get_button("Intervene…").click()
    live.set_timing("after next switch", within=live.editor)
    page.keyboard.press("Escape")
    expect(page.locator(".sidebar").get_by_label("When", exact=True)).to_have_value("")
    live.get_button("Reset actor trace").hover()
    expected += live.read_preview()
    assert expected[-1] == {"command": "reset", "parts": ["actor_trace"]}
    live.get_button("Reset actor trace").dblclick()

    for name, field, definition in [
        ("moon", "physics.gravity", {"physics": {"gravity": 2}}),
        ("loud", "reward.scale", {"reward": {"scale": 2}}),
    ]:
        live.get_button("+ Custom").click()
        live.get_field("Name").fill(name)
        live.get_field(field).fill("2")
        expected.append({"command": "define_regime", "regime": name, "definition": definition})
        assert live.read_preview()[0] == expected[-1]
        live.get_button("Define").dblclick()
        expect(live.get_button(name)).to_be_attached()

    # Resume, Advance and Extend leave the selected timing for the next command.
    live.set_timing("after next switch", 3)
    live.get_button("Extend").dblclick()
    live.get_button("Advance").dblclick()
    expect(live.step).to_have_text("101")
    live.get_button("Reset critic trace").click()
    expected += [
        {"command": "extend", "steps": 1_000_000},
        {"command": "advance"},
        {"command": "reset", "parts": ["critic_trace"], "after": "switch_regime", "delay": 3},
    ]
    expect(live.log).to_contain_text("pending: reset critic_trace")
    live.get_button("weak").click()
    expect(live.replies).to_have_text("weak is already the active regime")
    live.get_button("base").dblclick()
    live.wait_for_reply("Switch to base")
    expect(live.log).to_contain_text("104pending: reset critic_trace")
    assert read_sent_commands(server, run_id) == [*expected, {"command": "switch_regime", "regime": "base"}]

    live.intervene("save", ("after freeze actor at step 500", 5), name="follower")
    expect(live.log).to_contain_text("505pending: save follower")
    live.get_button("Cancel freeze actor").click()
    expect(live.log.get_by_text("cancel freeze actor", exact=True)).to_be_visible()
    expect(live.log).not_to_contain_text("follower")


def test_every_field_parses_numbers_the_same_way(live, open_run):
    open_run("paused", schedule=build_paused_schedule(100))
    live.get_button("Intervene…").click()
    live.fill_command("set", when=("at step", 200), lam=0.5)
    for label, name in [("steps", "steps"), ("critic_kappa", "critic_kappa"), ("When, in steps", "at")]:
        field = live.editor.get_by_label(label, exact=True).filter(visible=True)
        for text in [*INVALID_NUMBERS, *DECIMAL_COMMAS]:
            field.fill(text)
            message = live.preview.inner_text()
            assert message.startswith(f"{name}: expected a ")
            assert message.endswith("Use a point as the decimal mark") or text not in DECIMAL_COMMAS
        for text, value in VALID_NUMBERS.items():
            field.fill(text)
            assert live.read_preview()[0][name] == value
    for text, message in [("50.000", "is ambiguous"), ("1.5", "a whole number"), ("-5", "0 or more")]:
        field.fill(text)
        expect(live.preview).to_contain_text(message)
    live.get_button("Close").click()

    live.get_button("+ Custom").click()
    for text, value in {
        "1,000": 1_000,
        "−.5k": -500,
        "1,000, 2, 0, 3e-1": [1_000, 2, 0, 0.3],
        "0,0,0.1,0": [0, 0, 0.1, 0],
        "pole angle = 1,000": [0, 0, 1_000, 0],
    }.items():
        live.get_field("observation.offset").fill(text)
        assert live.read_preview()[0]["definition"] == {"observation": {"offset": value}}
    for text, message in [("0,5", "Use a point"), ("1,100,200,300", "is ambiguous")]:
        live.get_field("observation.offset").fill(text)
        expect(live.preview).to_contain_text(message)


@pytest.mark.slow
def test_a_what_if_button_includes_the_added_commands_and_the_pace(server, live, open_run):
    open_run("paused", pace=500, schedule=build_paused_schedule(100))
    live.get_button("What if…").click()
    live.get_button("+ Add a command").click()
    live.submit_command("reset", ("after next switch", 2), parts=["critic"])
    live.get_field("Pace of the forks").select_option(label="full speed")
    live.what_if.get_by_text("Options").click()
    live.what_if.get_by_label("steps", exact=True).fill("1k")
    live.get_button("What if: switch to inverted").hover()
    assert [command["command"] for command in live.read_preview()] == ["reset", "switch_regime"]
    live.get_button("What if: switch to inverted").dblclick()

    forks = live.wait_for_comparison()
    expect(live.get_run_entry("B").get_by_role("listitem")).to_have_text(["100switch to inverted", "102reset critic"])
    assert [server.get_run(run_id)["pace"] for run_id in forks] == [None, None]
    assert len(server.list_runs()) == 3


@pytest.mark.slow
def test_staying_in_a_regime_ends_a_cycle_and_extend_continues_after_an_advance(server, live, open_run):
    cycle = {"command": "cycle_regimes", "regimes": ["inverted", "base"], "every": 150, "id": "cycle"}
    armed = {"command": "reset", "parts": ["critic"], "after": "switch_regime", "at": 50}
    run_id = open_run("paused", steps=200, schedule=build_paused_schedule(100, cycle, armed))
    live.get_button("inverted").click()
    live.wait_for_reply("Stay in inverted")
    live.get_field("Steps to advance").fill("150")
    live.get_button("Advance").click()
    expect(live.status).to_have_text("finished")
    expect(live.get_button("Pause")).to_be_disabled()
    live.get_field("Steps to extend").fill("100")
    live.get_button("Extend").click()
    expect(live.step).to_have_text("300")
    expect(live.log).to_contain_text("pending: reset critic at the next switch")
    assert set(server.export_table(run_id)["regime"]) == {1}
