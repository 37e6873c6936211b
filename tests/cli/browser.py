"""Drives a headless Chromium through the DevTools protocol, over a pair of pipes and with no network."""

import fcntl
import json
import os
import shutil
import signal
from pathlib import Path
from typing import Any

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
# The sandbox does not start for root, which CI is.
FLAGS = ["--headless", "--no-sandbox", "--disable-gpu", "--remote-debugging-pipe", "--no-first-run"]
OFFLINE = ["--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"]
AWAITED, UNAWAITED = 1, 2  # A request's id, which its answer repeats.


class Browser:
    """One tab. `events` has all that the browser said unasked since the page was opened."""

    def __init__(self, folder: Path) -> None:
        assert CHROMIUM is not None
        (reads, to_browser), (from_browser, writes) = os.pipe(), os.pipe()
        # Chromium reads descriptor 3 and writes 4, so neither end may be one of those yet.
        ends = [fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 5) for end in (reads, writes)]
        log = (os.POSIX_SPAWN_OPEN, 2, str(folder / "log"), os.O_WRONLY | os.O_CREAT, 0o644)
        self.process = os.posix_spawn(
            CHROMIUM,
            [CHROMIUM, *FLAGS, *OFFLINE, f"--user-data-dir={folder / 'profile'}", "about:blank"],
            os.environ,
            file_actions=[log, (os.POSIX_SPAWN_DUP2, ends[0], 3), (os.POSIX_SPAWN_DUP2, ends[1], 4)],
            setsid=True,
        )
        for end in (reads, writes, *ends):
            os.close(end)
        self.to_browser, self.from_browser = to_browser, from_browser
        self.received, self.session = b"", {}
        self.events: list[Any] = []
        tab = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **tab, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def close(self) -> None:
        os.killpg(self.process, signal.SIGKILL)
        os.waitpid(self.process, 0)
        os.close(self.to_browser)
        os.close(self.from_browser)

    def receive(self) -> Any:
        while b"\0" not in self.received:
            more = os.read(self.from_browser, 1 << 20)
            assert more, "the browser has ended"
            self.received += more
        message, self.received = self.received.split(b"\0", 1)
        event = json.loads(message)
        # A dialog would hold up the page, and so the test, for ever.
        if event.get("method") == "Page.javascriptDialogOpening":
            self.send(UNAWAITED, "Page.handleJavaScriptDialog", {"accept": False})
        return self.receive() if event.get("id") == UNAWAITED else event

    def send(self, number: int, method: str, parameters: object) -> None:
        request = {"id": number, "method": method, "params": parameters, **self.session}
        os.write(self.to_browser, json.dumps(request).encode() + b"\0")

    def call(self, method: str, **parameters: object) -> Any:
        self.send(AWAITED, method, parameters)
        while "id" not in (message := self.receive()):
            self.events.append(message)
        assert "error" not in message, message
        return message["result"]

    def said(self, method: str) -> list[Any]:
        return [event["params"] for event in self.events if event["method"] == method]

    def open(self, page: Path, width: int = 1280, scheme: str = "light") -> None:
        self.call(
            "Emulation.setDeviceMetricsOverride", width=width, height=900, deviceScaleFactor=1, mobile=False
        )
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.events.clear()
        self.call("Page.navigate", url=page.resolve().as_uri())
        while not self.said("Page.loadEventFired"):
            self.events.append(self.receive())

    def evaluate(self, expression: str) -> Any:
        outcome = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in outcome, outcome
        return outcome["result"].get("value")

    def texts(self, selector: str) -> list[str]:
        return self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(e => e.textContent)"
        )

    def point_at(self, selector: str, text: str = "", click: bool = False) -> None:
        """Moves the mouse to the middle of the first such element that has the text."""
        place = self.evaluate(f"""{{
            const all = [...document.querySelectorAll({json.dumps(selector)})];
            const element = all.find(e => e.textContent.includes({json.dumps(text)}));
            element.scrollIntoView({{block: 'center'}});
            const box = element.getBoundingClientRect();
            ({{x: box.x + box.width / 2, y: box.y + box.height / 2}});
        }}""")
        self.call("Input.dispatchMouseEvent", type="mouseMoved", **place)
        for kind in ("mousePressed", "mouseReleased") if click else ():
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)
