"""Headless Chromium without a network, driven over its debugging pipe."""

import base64
import json
import os
import select
import shutil
import subprocess

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = ("--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--no-proxy-server")


class Browser:
    def __init__(self, profile):
        flags = (
            *FLAGS,
            "--host-resolver-rules=MAP * ~NOTFOUND",
            "--remote-debugging-pipe",
            f"--user-data-dir={profile}",
        )
        # Chromium wants the two ends of the pipe as descriptors 3 and 4.
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", CHROMIUM, *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self.unread, self.events, self.session = b"", [], {}
        target = self.send("Target.createTarget", url="about:blank")
        self.session = self.send("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.send(f"{domain}.enable")
        self.resize(1320, 900)

    def close(self):
        self.session = {}
        self.send("Browser.close")
        self.process.wait(60)

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], 120)[0], "Chromium does not answer"
            more = os.read(self.process.stdout.fileno(), 1 << 20)
            assert more, "Chromium has ended"
            self.unread += more
        message, self.unread = self.unread.split(b"\0", 1)
        return json.loads(message)

    def send(self, method, **params):
        self.process.stdin.write(
            json.dumps({"id": 1, "method": method, "params": params, **self.session}).encode() + b"\0"
        )
        while "id" not in (message := self.receive()):
            self.events.append(message)
        assert "result" in message, message
        return message["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def resize(self, width, height):
        self.send("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)

    def open(self, path, scheme="light"):
        """Returns the milliseconds until the page was drawn."""
        self.send("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.events = []
        self.send("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.events.append(self.receive())
        return self.settle()

    def settle(self):
        frame = "await new Promise(requestAnimationFrame);"
        return self.evaluate(f"(async () => {{ {3 * frame} return performance.now(); }})()")

    def evaluate(self, expression):
        answer = self.send("Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map((it) => it.textContent)")

    def click(self, selector, text=""):
        """The first such element that holds the text."""
        self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})]"
            f".find((it) => it.textContent.includes({json.dumps(text)}))"
            ".dispatchEvent(new MouseEvent('click', {bubbles: true}))"
        )
        self.settle()

    def type(self, label, text):
        self.evaluate(f"document.querySelector('[aria-label={json.dumps(label)}]').select()")
        self.send("Input.insertText", text=text)

    def complaints(self):
        """Exceptions, errors in the console, and requests for anything but the page."""
        errors = [entry for entry in self.seen("Log.entryAdded") if entry["entry"]["level"] == "error"]
        return self.seen("Runtime.exceptionThrown") + errors + self.seen("Network.requestWillBeSent")[1:]

    def screenshot(self, path):
        self.resize(self.evaluate("innerWidth"), self.evaluate("document.documentElement.scrollHeight"))
        self.settle()
        path.write_bytes(base64.b64decode(self.send("Page.captureScreenshot")["data"]))
