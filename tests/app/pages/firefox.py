"""A stock Firefox, driven over WebDriver BiDi. Playwright needs a patched or a newer one."""

import itertools
import json
import shutil
import subprocess
from contextlib import contextmanager, suppress

from websockets.sync.client import connect

from tests.system.harness import until

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
TAB, ENTER = "\ue004", "\ue007"


class ScriptFailed(Exception):
    pass


class Tab:
    def __init__(self, socket):
        self.socket = socket
        self.ids = itertools.count()
        self.send("session.new", capabilities={})
        self.context = self.send("browsingContext.create", type="tab")["context"]

    def send(self, method, **params):
        number = next(self.ids)
        self.socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while (reply := json.loads(self.socket.recv(timeout=60))).get("id") != number:
            pass
        if reply["type"] == "error":
            raise ScriptFailed(reply["message"])
        return reply["result"]

    def goto(self, url):
        self.send("browsingContext.navigate", context=self.context, url=url, wait="complete")

    def back(self):
        self.send("browsingContext.traverseHistory", context=self.context, delta=-1)

    def evaluate(self, code):
        reply = self.send(
            "script.evaluate", expression=code, target={"context": self.context}, awaitPromise=True
        )
        if reply["type"] == "exception":
            raise ScriptFailed(reply["exceptionDetails"]["text"])
        return reply["result"].get("value")

    def read(self, selector, member="textContent"):
        """Waits for a loaded page on which it is not empty."""

        def found():
            with suppress(ScriptFailed):
                element = f"document.querySelector({json.dumps(selector)})"
                return self.evaluate(f"document.readyState == 'complete' && {element}.{member}")

        return until(found, 30)

    def type(self, selector, text):
        self.read(selector, "tagName")
        self.evaluate(f"document.querySelector({json.dumps(selector)}).focus()")
        keys = [{"type": stroke, "value": key} for key in text for stroke in ("keyDown", "keyUp")]
        actions = [{"type": "key", "id": "keyboard", "actions": keys}]
        self.send("input.performActions", context=self.context, actions=actions)


@contextmanager
def firefox_tab(profile):
    command = [FIREFOX, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    listening = profile / "WebDriverBiDiServer.json"
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            address = json.loads(until(lambda: listening.exists() and listening.read_text()))
            with connect("ws://{ws_host}:{ws_port}/session".format(**address), proxy=None) as socket:
                yield Tab(socket)
        finally:
            process.terminate()
