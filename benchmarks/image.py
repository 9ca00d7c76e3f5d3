"""The image's size and cold build time: `python -m benchmarks.image [--runs 3]`.

It needs root and `tests/interop/setup/image.sh`. buildah builds the Dockerfile on a stand-in for the official base
image, in a new store each time, with no layer cache and no pip cache. Pulling the base is not timed.
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

from tests.interop.image import ACTION, BASE, Images


def processor_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    wall, processor = [], []
    for _ in range(parser.parse_args().runs):
        with tempfile.TemporaryDirectory() as folder:
            images = Images(Path(folder))
            started, used = time.perf_counter(), processor_seconds()
            images.build()
            wall.append(time.perf_counter() - started)
            processor.append(processor_seconds() - used)
            base, whole = images.sizes(BASE), images.sizes(ACTION)

    added = (whole[0] - base[0], whole[1] - base[1])
    print("| | Compressed | On disk |\n|---|---|---|")
    for name, (compressed, on_disk) in {"Stand-in base": base, "What evalgate adds": added, "Image": whole}.items():
        print(f"| {name} | {compressed / 1e6:.0f} MB | {on_disk / 1e6:.0f} MB |")
    print()
    for name, seconds in {"wall": wall, "processor": processor}.items():
        each = ", ".join(f"{taken:.0f}" for taken in seconds)
        print(f"Cold build, {name} time: {statistics.median(seconds):.0f} s (the median of {each})")


if __name__ == "__main__":
    main()
