"""Measures a run in which each case has an image of its own, of 1 MB. See docs/reference/performance.md."""

import argparse
import json
import random
import tempfile
from pathlib import Path

from benchmarks.harness import CONFIG, agent, evalgate, measure, results

IMAGE_BYTES = 1_000_000
MOST_MB = 250
WRONG_EVERY = 10  # so that the report has images to show


def write_suite(folder: Path, cases: int) -> None:
    """The images are noise behind PNG's signature, since nothing here decodes one."""
    dice = random.Random(0)
    with (folder / "rows.jsonl").open("w") as rows:
        for number in range(cases):
            (folder / f"{number}.png").write_bytes(b"\x89PNG\r\n\x1a\n" + dice.randbytes(IMAGE_BYTES))
            expected = f"answer {number} with 1 file" if number % WRONG_EVERY else "something else"
            row = {"input": f"say answer {number}", "image": f"{number}.png", "expected": expected}
            print(json.dumps(row), file=rows)
    (folder / "evalgate.yml").write_text(CONFIG + '    attach: "{{ image }}"\n')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=2000)
    cases = parser.parse_args().cases
    right = cases - len(range(0, cases, WRONG_EVERY))
    peaks = []
    print("| At once | Wall time | Peak memory | The report |\n|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name, agent() as url:
        folder = Path(name)
        write_suite(folder, cases)
        for concurrency in (8, 64):
            measured = measure(evalgate("--url", url, "--concurrency", str(concurrency)), folder)
            if results(folder)["counts"]["passed"] != right:
                raise SystemExit((folder / "log").read_text()[-2000:])
            report_mb = (folder / "evalgate-results/report.html").stat().st_size / 1e6
            print(f"| {concurrency} | {measured.wall_s:.0f} s | {measured.peak_mb:.0f} MB | {report_mb:.1f} MB |")
            peaks.append(measured.peak_mb)
    if max(peaks) > MOST_MB:
        raise SystemExit(f"Above the limit of {MOST_MB} MB.")


if __name__ == "__main__":
    main()
