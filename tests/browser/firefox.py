"""Drives an installed Firefox over WebDriver BiDi. Playwright's own client needs commands that Firefox ESR lacks."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from itertools import count

from websockets.exceptions import InvalidHandshake
from websockets.sync.client import connect

from tests.browser.chromium import LAPTOP_VIEWPORT
from tests.servers import TIMEOUT_SECONDS, find_free_port, wait_until


def find_firefox():
    return os.environ.get("STREAMX_FIREFOX") or shutil.which("firefox-esr") or shutil.which("firefox")


class FirefoxPage:
    def __init__(self, socket):
        self._socket, self._ids = socket, count()
        self.errors = []
        """The page's uncaught exceptions."""
        self.send_command("session.new", capabilities={})
        self.send_command("session.subscribe", events=["log.entryAdded"])
        self.context = self.send_command("browsingContext.create", type="tab")["context"]
        self.send_command("browsingContext.setViewport", context=self.context, viewport=LAPTOP_VIEWPORT)

    def send_command(self, method, **parameters):
        self._socket.send(json.dumps({"id": next(self._ids), "method": method, "params": parameters}))
        while (message := json.loads(self._socket.recv(TIMEOUT_SECONDS)))["type"] == "event":
            if message["params"]["type"] == "javascript" and message["params"]["level"] == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def open(self, url):
        self.send_command("browsingContext.navigate", context=self.context, url=url, wait="complete")

    def evaluate(self, selector, function):
        """Wait until `selector` matches in the component's shadow root, and return `function(element)` through JSON."""
        expression = f"""(() => {{
          const roots = [...document.querySelectorAll("*")].flatMap((node) => node.shadowRoot ?? []);
          const element = roots.map((root) => root.querySelector({json.dumps(selector)})).find(Boolean);
          return JSON.stringify(element ? [({function})(element)] : []);
        }})()"""

        def try_evaluating():
            target = {"context": self.context}
            reply = self.send_command("script.evaluate", expression=expression, target=target, awaitPromise=False)
            assert reply["type"] == "success", reply
            return json.loads(reply["result"]["value"])

        return wait_until(try_evaluating, selector)[0]

    def use_mouse(self, *actions):
        """Perform `actions`, each of which is "down", "up", or a position (x, y) to move to."""
        steps = [
            {"type": f"pointer{action.title()}", "button": 0}
            if isinstance(action, str)
            else {"type": "pointerMove", "x": round(action[0]), "y": round(action[1])}
            for action in actions
        ]
        source = {"type": "pointer", "id": "mouse", "actions": steps}
        self.send_command("input.performActions", context=self.context, actions=[source])


@contextmanager
def open_firefox_page(profile_directory):
    port = find_free_port()
    flags = ["--headless", "--no-remote", "--profile", profile_directory, "--remote-debugging-port", str(port)]
    with subprocess.Popen([find_firefox(), *flags], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:

        def try_connecting():
            assert process.poll() is None, f"Firefox exited with status {process.returncode}"
            with suppress(OSError, InvalidHandshake):
                return connect(f"ws://127.0.0.1:{port}/session", proxy=None, max_size=None, ping_interval=None)

        try:
            with wait_until(try_connecting, "Firefox to accept a session") as socket:
                yield FirefoxPage(socket)
        finally:
            process.terminate()
