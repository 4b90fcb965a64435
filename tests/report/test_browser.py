"""The page as Chromium shows it."""

import base64
import json
import os
import shutil
import subprocess
from itertools import count
from threading import Timer

import pytest
from report_studies import FORMULA, SCRIPT, awkward

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --remote-debugging-pipe"
)
SMALLEST_TEXT = """Math.min(...[...document.querySelectorAll('svg text')].map(
    x => parseFloat(getComputedStyle(x).fontSize) * x.ownerSVGElement.getScreenCTM().a))"""
CUT_OFF = """[...document.querySelectorAll('svg text')].filter(x => {
    const own = x.getBoundingClientRect(), all = x.ownerSVGElement.getBoundingClientRect();
    return own.left < all.left - 2 || own.right > all.right + 2
        || own.top < all.top - 2 || own.bottom > all.bottom + 2
}).map(x => x.textContent)"""


class Tab:
    """Chromium's DevTools protocol: JSON messages, each ended by a zero byte."""

    def __init__(self, process):
        self.process, self.ids, self.session, self.events = process, count(1), {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Network", "Log", "Runtime", "Page"):
            self.call(f"{domain}.enable")

    def receive(self):
        message = bytearray()
        while (byte := self.process.stdout.read(1)) != b"\0":
            assert byte, "Chromium has stopped."
            message += byte
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        request = {"id": next(self.ids), "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        while (reply := self.receive()).get("id") != request["id"]:
            pass
        return reply["result"]

    def open(self, file, width):
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 500}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        self.events.clear()
        self.call("Page.navigate", url=file.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def seen(self, method):
        return [each["params"] for each in self.events if each.get("method") == method]

    def value(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        return reply["result"]["value"]

    def texts(self, selector):
        return self.value(f"[...document.querySelectorAll('{selector}')].map(x => x.textContent)")


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    flags = [*FLAGS.split(), f"--user-data-dir={tmp_path_factory.mktemp('profile')}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    # Chromium listens on descriptor 3, and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", chromium, *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        (watchdog := Timer(180, process.kill)).start()
        try:
            yield Tab(process)
        finally:
            watchdog.cancel()
            process.terminate()


@pytest.fixture(scope="module")
def file(tab, tmp_path_factory):
    awkward().save(folder := tmp_path_factory.mktemp("results"))
    return folder / "report.html"


def test_it_asks_for_nothing_and_logs_nothing(tab, file):
    tab.open(file, 1200)
    assert tab.value("document.querySelectorAll('svg').length") > 15
    asked = [each["request"]["url"] for each in tab.seen("Network.requestWillBeSent")]
    assert [url for url in asked if not url.startswith("data:")] == [file.as_uri()]
    for complaint in ("Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown"):
        assert tab.seen(complaint) == []


def test_names_are_shown_as_text(tab, file):
    tab.open(file, 1200)
    assert tab.texts("script, img") == []
    for name in (SCRIPT, FORMULA):
        assert name in tab.texts("svg text")
        assert name in tab.texts("figcaption b")
        assert name in tab.texts("tbody th")
    assert "$x^$" in tab.texts("svg text")


def test_it_is_readable_on_a_phone(tab, file):
    tab.open(file, 360)
    assert tab.value("document.documentElement.scrollWidth") <= 360
    assert tab.value(SMALLEST_TEXT) >= 11
    assert tab.value(CUT_OFF) == []


def test_it_prints_on_a_few_pages(tab, file):
    tab.open(file, 1200)
    pdf = base64.b64decode(tab.call("Page.printToPDF")["data"])
    assert 3 <= pdf.count(b"/Type /Page\n") <= 10
