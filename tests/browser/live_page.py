"""Page object for the Live and Compare pages."""

import io
import json
import re
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pandas as pd
from playwright.sync_api import expect

from tests.servers import wait_until


def parse_number(text):
    return float(text.replace("−", "-").replace(",", ""))


def build_paused_schedule(step, *commands):
    return [*commands, {"command": "pause", "at": step}]


class LivePage:
    def __init__(self, page):
        self.page = page
        self.status = page.locator(".badge")
        self.notice = page.locator(".notice")
        self.editor = page.get_by_role("dialog", name="Command editor")
        self.what_if = page.get_by_role("complementary", name="What if")
        self.learner = page.get_by_role("group", name="Learner")
        self.agent_summary = page.get_by_role("group", name="Agent configuration")
        self.titles = page.locator(".card h3")
        self.unavailable_signals = page.get_by_role("list", name="Signals that do not apply")
        self.step = page.locator(".status .step")
        self.replies = page.get_by_role("status", name="Replies")
        self.log = page.get_by_role("list", name="Command log")
        self.preview = page.get_by_label("Command to send").filter(visible=True)
        self.tooltip = page.locator(".tooltip")

    def open(self, url):
        self.page.goto(url)
        self.wait_until_drawn()

    def get_button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def get_field(self, name):
        return self.page.get_by_label(name, exact=True)

    def get_panel(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def wait_until_drawn(self, condition=lambda _: True, **expected):
        """Wait until the drawn `start`, `stop`, `step` and bucket `width` match `expected`, and return them."""

        def get_matching_view():
            drawn = json.loads(self.page.locator("[data-drawn]").get_attribute("data-drawn"))
            return drawn if expected.items() <= drawn.items() and condition(drawn) else None

        return wait_until(get_matching_view, f"the charts to show {expected}")

    def wait_for_reply(self, label):
        """Return the step in the reply to the accepted command `label`."""
        reply = self.replies.locator("[data-outcome=accepted]").filter(has_text=label)
        return int(parse_number(re.search(r"step ([\d,]+)$", reply.inner_text())[1]))

    def set_timing(self, when, steps=None, within=None):
        """Select the next command's timing, in the sidebar or in the locator `within`."""
        container = within or self.page.locator(".sidebar")
        container.get_by_label("When", exact=True).select_option(label=when)
        if steps is not None:
            container.get_by_label("When, in steps").fill(str(steps))

    def read_preview(self):
        """Return the commands in the visible preview."""
        return [json.loads(line) for line in self.preview.inner_text().splitlines()]

    def fill_command(self, command, when=(), **fields):
        """Fill in the open editor with `fields`. A list value names the choices to click."""
        self.editor.get_by_role("navigation").get_by_role("button", name=command, exact=True).click()
        for name, value in fields.items():
            field = self.editor.get_by_label(name, exact=True).filter(visible=True)
            if isinstance(value, list):
                for choice in value:
                    field.get_by_role("button", name=choice, exact=True).click()
            elif field.evaluate("field => field.tagName") == "SELECT":
                field.select_option(value)
            else:
                field.fill(str(value))
        if when:
            self.set_timing(*when, within=self.editor)

    def submit_command(self, command, when=(), **fields):
        self.fill_command(command, when, **fields)
        self.editor.locator("button.primary").click()

    def intervene(self, command, when=(), **fields):
        self.get_button("Intervene…").click()
        self.submit_command(command, when, **fields)
        expect(self.editor).to_be_hidden()

    def wait_for_comparison(self):
        """Wait until the Compare page is drawn, and return the run ids in its URL."""
        self.page.wait_for_url("**/compare?*")
        self.wait_until_drawn()
        return parse_qs(urlsplit(self.page.url).query)["run"]

    def get_run_entry(self, letter):
        return self.page.get_by_role("listitem", name=f"Run {letter}")

    def zoom(self, first, last):
        self.get_field("First step").fill(str(first))
        self.get_field("Last step").fill(str(last))
        self.get_field("Last step").press("Enter")
        return self.wait_until_drawn(start=first, stop=last + 1)

    def get_step_position(self, title, step, y_fraction=0.5):
        """Return the window coordinates of `step` in the panel `title`."""
        self.get_panel(title).scroll_into_view_if_needed()
        box, drawn = self.get_panel(title).locator(".u-over").bounding_box(), self.wait_until_drawn()
        fraction = (step + 0.5 - drawn["start"]) / (drawn["stop"] - drawn["start"])
        return box["x"] + fraction * box["width"], box["y"] + y_fraction * box["height"]

    def point_at(self, title, step, y_fraction=0.5):
        self.page.mouse.move(*self.get_step_position(title, step, y_fraction))
        if self.wait_until_drawn()["width"] == 1:
            expect(self.tooltip).to_contain_text(f"step {step:,}".replace("-", "−"))

    def get_legend_value(self, title, label):
        return self.get_panel(title).locator(".legend button").filter(has_text=label).locator("b")

    def download_chart(self, title, file_format):
        with self.page.expect_download() as download:
            self.get_button(f"Download {title} as {file_format}").click()
        return download.value.path().read_bytes()

    def download_csv(self, title):
        return pd.read_csv(io.BytesIO(self.download_chart(title, "CSV")))

    def read_pixels(self, title):
        """Return the plot area as rows of [red, green, blue, alpha]. Unpainted pixels have an alpha of 0."""
        self.get_panel(title).scroll_into_view_if_needed()
        width, values = (
            self.get_panel(title)
            .locator(".uplot")
            .evaluate(
                """plot => {
                  const { offsetLeft, offsetTop, offsetWidth, offsetHeight } = plot.querySelector(".u-over");
                  const context = plot.querySelector("canvas").getContext("2d");
                  const { data } = context.getImageData(offsetLeft, offsetTop, offsetWidth, offsetHeight);
                  return [offsetWidth, data.join()];
                }"""
            )
        )
        return np.array(values.split(","), dtype=int).reshape(-1, width, 4)
