"""The page's forms follow from a plugin's definitions."""

from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.live_page import build_paused_schedule
from tests.browser.test_forms import read_sent_commands
from tests.servers import Server

EXAMPLE_PLUGIN = Path(__file__).parents[2] / "examples/jump_obgd.py"
FIELD_TYPES_PLUGIN = '''
from typing import Literal

from streamx_core import register_command


@register_command("typed_fields")
def accept_typed_fields(
    state,
    rng,
    *,
    regime: int,
    strict: bool = True,
    mode: Literal["fast", "exact"] = "fast",
    gains: tuple[float, ...] = (1.0, 2.0),
    name: str = "",
) -> None:
    """Change <b>nothing</b>."""
'''


def get_field_names(live):
    return live.editor.locator(".field > code").all_inner_texts()


@pytest.mark.slow
def test_forms_follow_the_plugins_of_the_server(tmp_path, page, live):
    (plugin := tmp_path / "field_types.py").write_text(FIELD_TYPES_PLUGIN)
    with Server(tmp_path / "runs", "--no-demo", "--plugin", EXAMPLE_PLUGIN, "--plugin", plugin) as server:
        run_id = server.start_run(steps=1_000, schedule=build_paused_schedule(200))
        server.wait_for_run(run_id, "paused")
        live.open(f"{server.url}/?run={run_id}")

        live.get_button("Intervene…").click()
        live.fill_command("set", lam=0.5, critic_kappa=9)
        assert not {"critic_jump_factor", "momentum"} & set(get_field_names(live))
        live.fill_command("set", optimizer="jump-obgd")
        assert "critic_kappa" not in get_field_names(live)
        field = live.editor.locator(".field").filter(has_text="critic_jump_factor")
        expect(field).to_contain_text("Multiplies κ during a jump.default 0.3")
        live.submit_command("set", critic_jump_factor=0.5)
        live.get_button("critic_jump_factor = 0.5").click()
        expect(field).to_contain_text("now 0.5")

        live.fill_command("scale head")
        expect(live.get_field("factor")).to_have_attribute("placeholder", "0.5")
        live.submit_command("scale head", factor=0.1)
        expect(live.log).to_contain_text("scale_head factor = 0.1")

        live.get_button("Intervene…").click()
        live.fill_command("typed fields", regime="-2k", mode="exact", gains="0.5, 1e3", name="1,5")
        expect(live.editor).to_contain_text("Change <b>nothing</b>.")
        live.get_field("strict").uncheck()
        live.get_button("Send").click()

        live.get_button("Intervene…").click()
        live.fill_command("shrink perturb", ("at step", 300), parts=["actor"], layers="0,-1")
        live.get_field("Every, in steps").fill("0.5k")
        live.get_button("Send").click()
        live.intervene("reseed", seed=7)

        live.get_button("Intervene…").click()
        live.fill_command("reset", ("whenever a formula is true", 2), parts=["critic"], layers="[-1]")
        live.get_field("When, formula").fill("td_eror > 1")
        live.get_button("Send").click()
        expect(live.editor.get_by_role("alert")).to_contain_text('no signal "td_eror"')
        live.get_field("When, formula").fill("critic_error_ratio > 3")
        live.get_button("Send").click()
        expect(live.log).to_contain_text("reset critic, layers = −1 whenever critic_error_ratio > 3, 2 steps later")

        typed_fields = {"regime": -2_000, "strict": False, "mode": "exact", "gains": [0.5, 1_000], "name": "1,5"}
        shrink_fields = {"shrink": 0.9, "noise": 0.01, "parts": ["critic"], "layers": [0, -1]}
        trigger = {"when": "critic_error_ratio > 3", "delay": 2, "repeat": True}
        assert read_sent_commands(server, run_id) == [
            {"command": "set", "lam": 0.5, "optimizer": "jump-obgd", "critic_jump_factor": 0.5},
            {"command": "scale_head", "factor": 0.1},
            {"command": "typed_fields", **typed_fields},
            {"command": "shrink_perturb", "at": 300, "every": 500, **shrink_fields},
            {"command": "reseed", "seed": 7},
            {"command": "reset", "parts": ["critic"], "layers": [-1], **trigger},
        ]
        live.get_button("Resume").click()
        live.wait_until_drawn(step=1_000)
        expect(live.log).to_contain_text("800shrink_perturb")
        assert np.isfinite(server.export_table(run_id)["critic_error_ratio"][200:]).all()

        live.get_button("What if…").click()
        live.get_button("+ Add a command").click()
        live.submit_command("set", actor_jump_factor=2)
        live.get_button("+ Add a command").click()
        live.submit_command("scale head", factor=0)
        live.what_if.get_by_text("Options").click()
        live.what_if.get_by_label("steps", exact=True).fill("10")
        live.get_button("Run both").click()
        live.wait_for_comparison()
        expect(live.get_run_entry("B").get_by_role("listitem")).to_have_text(
            ["1,000set actor_jump_factor = 2", "1,000scale_head factor = 0"]
        )
        page.goto("about:blank")

    with Server(tmp_path / "runs", "--no-demo") as server:
        live.open(f"{server.url}/?run={run_id}")
        expect(live.notice).to_contain_text('load the optimizer "jump-obgd" from the module jump_obgd')
        live.get_button("Extend").click()
        expect(live.replies.locator("[data-outcome=rejected]")).to_contain_text("--plugin")
