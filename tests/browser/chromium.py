"""Starts Chromium for the browser tests and the dashboard's benchmark."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

LAPTOP_VIEWPORT = {"width": 1280, "height": 800}


def find_chromium():
    """Return the executable from STREAMX_CHROMIUM or PATH, or None to use Playwright's own."""
    return os.environ.get("STREAMX_CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def launch_chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=["--disable-gpu"])
        try:
            yield browser
        finally:
            browser.close()
