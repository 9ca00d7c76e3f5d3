"""What `report.html` costs to draw and to open: `python -m benchmarks.report`. It needs the interop tests' browser."""

import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

from evalgate import pipeline
from evalgate.report.html.page import render_html
from tests.interop.browser import WIDE, chromium
from tests.report.records import check, stored, turn

SENTENCE = 'The total is "5", since 2 + 2 < 6 & so on. '
# Name, cases, whether they pass, and the bytes of a reply.
RUNS = [
    ("1 case", 1, True, 200),
    ("20,000 pass", 20_000, True, 200),
    ("20,000 fail", 20_000, False, 200),
    ("20,000 fail, 200 KB replies", 20_000, False, 200_000),
]
# A new process, so that importing and compiling count. As in a run, the comment is drawn first.
DRAW = """
import gc, sys, time
gc.set_threshold(50_000, 10, 10)  # as the command line does
from pathlib import Path
import evalgate.report.comment, evalgate.gate.verdict, evalgate.run.rounds
started = time.process_time()
from evalgate.report.html.page import render_html
imported = time.process_time() - started
from evalgate import pipeline
from evalgate.store.folder import Store
report = pipeline.build_report(Store.open(Path(sys.argv[1])))
evalgate.report.comment.render_comment(report)
started = time.process_time()
with open(Path(sys.argv[1], "report.html"), "w") as file:
    file.writelines(render_html(report))
print(imported + time.process_time() - started)
"""


def write_run(folder, cases, passes, reply_bytes):
    reply = SENTENCE * (reply_bytes // len(SENTENCE))
    return stored(
        folder, cases, lambda n: {"turns": [turn(reply, latency_s=1 + n % 97 / 50)], "checks": [check(passes)]}
    )


def seconds_to_draw(folder, times):
    return statistics.median(float(subprocess.check_output([sys.executable, "-c", DRAW, folder])) for _ in range(times))


def peak_bytes(store):
    report = pipeline.build_report(store)
    tracemalloc.start()
    for _ in render_html(report):
        pass
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def seconds_to_use(browser, path, mark):
    """Elapsed and processor time until the page has loaded, a filter is chosen and a conversation is in sight."""
    page = browser.new_page(viewport=WIDE)
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})
    started = time.monotonic()
    page.goto(path.as_uri())
    page.evaluate(
        """async (mark) => {
            document.querySelector(`[value=${mark}]`).click();
            const row = document.querySelector(".group > details:not([open])");
            row.open = true;
            row.scrollIntoView();
            for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
        }""",
        mark,
    )
    seconds = time.monotonic() - started
    metrics = {metric["name"]: metric["value"] for metric in tools.send("Performance.getMetrics")["metrics"]}
    page.close()
    return seconds, metrics["TaskDuration"]


if __name__ == "__main__":
    print("| Run | Drawing | Its peak memory | Size | Until usable | Of that, the page's processor time |")
    with chromium() as browser:
        for name, cases, passes, reply_bytes in RUNS:
            with tempfile.TemporaryDirectory() as folder:
                store, path = write_run(Path(folder), cases, passes, reply_bytes), Path(folder, "report.html")
                drawn = seconds_to_draw(folder, times=5 if passes else 1)
                visits = [seconds_to_use(browser, path, "pass" if passes else "fail") for _ in range(3)]
                elapsed, busy = map(statistics.median, zip(*visits, strict=True))
                sizes = f"{peak_bytes(store) / 1e6:.1f} MB | {path.stat().st_size / 1e6:.2f} MB"
                print(f"| {name} | {drawn:.3f} s | {sizes} | {elapsed:.2f} s | {busy:.2f} s |", flush=True)
