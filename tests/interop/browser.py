"""Debian's Chromium and a stock Firefox under Playwright."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.interop.parts import installed

# Without these, Chromium makes requests of its own at every start.
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# Firefox's own requests go to a closed port on loopback.
NO_WAY_OUT = {"network.proxy.type": 1, "network.proxy.failover_direct": False, "network.proxy.allow_bypass": False}
for scheme in ("http", "ssl"):
    NO_WAY_OUT |= {f"network.proxy.{scheme}": "127.0.0.1", f"network.proxy.{scheme}_port": 9}
WIDE = {"width": 1280, "height": 900}
PHONE = {"width": 375, "height": 800}


@contextmanager
def chromium():
    path = shutil.which("chromium")
    assert path, "chromium is not on PATH; `make test-interop` installs it"
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=QUIET) as browser:
        yield browser


@contextmanager
def firefox():
    options = {"executable_path": installed("firefox/bin/firefox"), "firefox_user_prefs": NO_WAY_OUT}
    with sync_playwright() as playwright, playwright.firefox.launch(channel="moz-firefox", **options) as browser:
        yield browser
