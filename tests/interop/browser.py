"""Debian's Chromium under Playwright."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

# Without these, Chromium makes requests of its own at every start.
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
WIDE = {"width": 1280, "height": 900}
PHONE = {"width": 375, "height": 800}


@contextmanager
def chromium():
    path = shutil.which("chromium")
    assert path, "chromium is not on PATH; `make test-interop` installs it"
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=QUIET) as browser:
        yield browser
