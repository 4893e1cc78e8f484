"""The system's Chromium and Firefox behind one interface, with real keys, mouse and downloads.

Playwright drives Chromium. It cannot drive Debian's Firefox, and Debian has no geckodriver, so
Firefox takes the same WebDriver commands through its own Marionette port, on loopback.
"""

import base64
import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright


def installed(program):
    if not (path := shutil.which(program)):
        assert not os.environ.get("CI"), f"{program} is not installed"
        pytest.skip(f"{program} is not installed")
    return path


def eventually(find, explain=lambda: ""):
    deadline = time.monotonic() + 60
    while not (found := find()):
        assert time.monotonic() < deadline, explain()
        time.sleep(0.03)
    return found


class Browser:
    def of(self, selector, expression):
        """Evaluate an expression in which `it` is the selected element."""
        return self.run(f"(it => {expression})(document.querySelector({json.dumps(selector)}))")

    def text(self, selector):
        return self.of(selector, "it?.checkVisibility() ? it.innerText : ''")

    def sees(self, selector, words):
        eventually(lambda: words in self.text(selector), lambda: self.text(selector))

    def box(self, selector):
        return self.of(selector, "it.getBoundingClientRect().toJSON()")

    def centre(self, selector):
        box = self.box(selector)
        return round(box["x"] + box["width"] / 2), round(box["y"] + box["height"] / 2)

    def can_reach(self, selector):
        """Say whether the element is what a finger at its centre would touch, with no scrolling."""
        x, y = self.centre(selector)
        return self.of(selector, f"it.contains(document.elementFromPoint({x}, {y}))")

    def click(self, selector, times=1):
        assert self.can_reach(selector), selector
        self.click_at(self.centre(selector), times)

    def type(self, text):
        self.press(*text)


class Chromium(Browser):
    def __init__(self, browser):
        self._browser, self.page = browser, None

    def visit(self, path, **options):
        if self.page:
            self.page.close()
        self.page = page = self._browser.new_page(offline=True, **options)
        self.problems, self.requests = [], set()
        page.on("pageerror", lambda error: self.problems.append(error))
        page.on("console", lambda message: self.problems.append(message.text))
        page.on("request", lambda request: self.requests.add(request.url.partition(":")[0]))
        page.goto(path.as_uri())

    def resize(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})

    def run(self, expression):
        return self.page.evaluate(expression)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def click_at(self, point, times):
        self.page.mouse.click(*point, click_count=times)

    def drag(self, start, end, button="left"):
        self.page.mouse.move(*start)
        self.page.mouse.down(button=button)
        self.page.mouse.move(*end)
        self.page.mouse.up(button=button)

    def scroll(self, point, by):
        self.page.mouse.move(*point)
        self.page.mouse.wheel(0, by)

    def choose(self, selector, *paths):
        self.page.set_input_files(selector, paths)

    def download(self, selector, path):
        with self.page.expect_download() as download:
            self.click(selector)
        download.value.save_as(path)

    def screenshot(self, path):
        self.page.screenshot(path=path)


class Firefox(Browser):
    _KEYS = (("Enter", "\ue006"), ("End", "\ue010"), ("Home", "\ue011"), ("ArrowLeft", "\ue012"))

    def __init__(self, stream, downloads):
        self._stream, self._downloads = stream, downloads
        self._receive()
        self._send("NewSession")

    def _receive(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))

    def _send(self, command, **parameters):
        message = json.dumps([0, 0, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert error is None, error
        return result and result.get("value")

    def _act(self, device, *actions):
        self._send("PerformActions", actions=[{"type": device, "id": device, "actions": actions}])

    def _mouse(self, *steps):
        """Each step is a point to move to, or a button's action and number."""
        actions = (
            {"type": a, "button": b}
            if isinstance(a, str)
            else {"type": "pointerMove", "x": a, "y": b}
            for a, b in steps
        )
        self._act("pointer", *actions)
        self._send("ReleaseActions")  # or else the next click would count as a double one

    def visit(self, path):
        self._send("Navigate", url="about:blank")
        self._send("Navigate", url=path.as_uri())
        self.resize(1280, 720)

    def resize(self, width, height):
        across, down = self.run("[outerWidth - innerWidth, outerHeight - innerHeight]")
        self._send("SetWindowRect", width=width + across, height=height + down)
        eventually(lambda: self.run("[innerWidth, innerHeight]") == [width, height])

    def run(self, expression):
        return self._send("ExecuteScript", script=f"return {expression}", args=[])

    def press(self, *keys):
        values = (dict(self._KEYS).get(key, key) for key in keys)
        self._act("key", *({"type": t, "value": v} for v in values for t in ("keyDown", "keyUp")))

    def click_at(self, point, times):
        self._mouse(point, *[("pointerDown", 0), ("pointerUp", 0)] * times)

    def drag(self, start, end, button="left"):
        number = {"left": 0, "right": 2}[button]
        self._mouse(start, ("pointerDown", number), end, ("pointerUp", number))

    def scroll(self, point, by):
        x, y = point
        self._act("wheel", {"type": "scroll", "x": x, "y": y, "deltaX": 0, "deltaY": by})

    def choose(self, selector, *paths):
        [found] = self._send("FindElement", using="css selector", value=selector).values()
        self._send("ElementSendKeys", id=found, text="\n".join(map(str, paths)))

    def download(self, selector, path):
        self.click(selector)
        files = eventually(lambda: [f for f in self._downloads.glob("*.json") if f.stat().st_size])
        shutil.move(files[0], path)

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self._send("TakeScreenshot", full=False)))


@contextmanager
def chromium():
    program = installed("chromium")
    with sync_playwright() as playwright:
        yield Chromium(playwright.chromium.launch(executable_path=program))


@contextmanager
def firefox(profile):
    program, port = installed("firefox-esr"), profile / "MarionetteActivePort"
    settings = {
        "marionette.port": 0,
        "network.dns.disabled": True,
        "network.connectivity-service.enabled": False,
        "browser.download.folderList": 2,
        "browser.download.dir": str(profile / "downloads"),
        "browser.download.alwaysOpenPanel": False,
        "browser.newtabpage.enabled": False,
        "dom.ipc.processPrelaunch.enabled": False,
    }
    (profile / "downloads").mkdir()
    (profile / "user.js").write_text(
        "".join(f'user_pref("{name}", {json.dumps(value)});\n' for name, value in settings.items())
    )
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    screen = {"MOZ_HEADLESS_WIDTH": "2000", "MOZ_HEADLESS_HEIGHT": "1500"}
    with subprocess.Popen(
        command, env=os.environ | screen | {"HOME": str(profile)}, **quiet
    ) as ran:
        try:
            number = int(eventually(lambda: port.exists() and port.read_text()))
            with socket.create_connection(("127.0.0.1", number), 120) as connection:
                yield Firefox(connection.makefile("rwb"), profile / "downloads")
        finally:
            ran.terminate()
