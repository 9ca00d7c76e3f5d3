"""Times a Python function beside the same agent over HTTP. Each takes 100 ms a reply.

See docs/reference/performance.md.
"""

import argparse
import compileall
import json
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from statistics import median

from benchmarks.harness import CONFIG, HERE, Measured, agent, evalgate, measure, results, write_suite

FUNCTION = """\
import time

def answer(message):
    time.sleep(0.1)
    return message.removeprefix("say ")
"""


def memory_mb(folder: Path) -> float:
    """Of all processes that run in this folder. A page that they share counts once."""
    kilobytes = 0
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            if (process / "cwd").readlink() == folder:
                kilobytes += int((process / "smaps_rollup").read_text().partition("Pss:")[2].split()[0])
    return kilobytes / 1024


def run_once(cases: int, url: str | None, *, sampled: bool = False) -> Measured:
    """Sampling takes time, so a run gives either its time or, if `sampled`, the peak memory of all its processes."""
    with tempfile.TemporaryDirectory() as name:
        write_suite(folder := Path(name).resolve(), cases)
        (folder / "app.py").write_text(FUNCTION)
        function = {"protocol": "python", "function": "app.py:answer", "interpreter": sys.executable}
        (folder / "evalgate.yml").write_text(f"target: {json.dumps({'url': url} if url else function)}\n{CONFIG}")
        peaks, ended = [0.0], threading.Event()

        def sample() -> None:
            while sampled and not ended.wait(0.1):
                peaks.append(memory_mb(folder))

        (sampler := threading.Thread(target=sample)).start()
        measured = measure(evalgate("--concurrency", "64"), folder)
        ended.set()
        sampler.join()
        if results(folder)["counts"]["passed"] != cases:
            raise SystemExit((folder / "log").read_text()[-2000:])
        return Measured(measured.wall_s, measured.cpu_s, max(peaks))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    compileall.compile_dir(HERE.parent / "evalgate", quiet=1)
    print("| Cases | Over HTTP | A function | Ratio |\n|--:|---|---|--:|")
    with agent() as url:
        for cases in (1, 2000):
            times = [[run_once(cases, each).wall_s for each in (url, None)] for _ in range(rounds)]
            peaks = [run_once(cases, each, sampled=True).peak_mb for each in (url, None)]
            cells = [
                f"{median(own):.2f} s, {mb:.0f} MB" for own, mb in zip(zip(*times, strict=True), peaks, strict=True)
            ]
            print(
                f"| {cases:,} | {' | '.join(cells)} | {median(ours / http for http, ours in times):.2f} |", flush=True
            )


if __name__ == "__main__":
    main()
