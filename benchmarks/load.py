"""Memory with long replies, speed against a rate limit, and results under faults. See docs/reference/performance.md."""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.harness import agent, evalgate, measure, results, write_suite


def long_replies(folder: Path, rounds: int) -> str:
    write_suite(folder, 5000, wrong_every=2)
    with agent("--padding", "200000") as url:
        runs = [measure(evalgate("--url", url, "--concurrency", "64"), folder) for _ in range(rounds)]
    counts = results(folder)["counts"]
    graded = counts["passed"] + counts["behavior_failure"]
    peak = median(run.peak_mb for run in runs)
    return f"200 KB replies, half of them wrong: {graded:,} of 5,000 graded, peak {peak:.0f} MB"


def rate_limit(folder: Path, rounds: int) -> str:
    write_suite(folder, 500)
    ratios, passed = [], []
    with agent("--places", "5") as url:
        for _ in range(rounds):
            polite, greedy = (measure(evalgate("--url", url, "--concurrency", width), folder) for width in ("5", "64"))
            ratios.append(greedy.wall_s / polite.wall_s)
            passed.append(results(folder)["counts"]["passed"])
    return (
        f"5 places, concurrency 64: at least {min(passed)} of 500 graded, in {median(ratios):.2f} times the time at 5"
    )


def faults(folder: Path, rounds: int) -> str:
    write_suite(folder, 2000, wrong_every=7)
    outcomes = []
    for rate in ["0", *["0.1"] * rounds]:
        with agent("--fault-rate", rate) as url:
            measure(evalgate("--url", url, "--concurrency", "64", "--retries", "5", "--timeout", "2"), folder)
        outcomes.append([results(folder)[key] for key in ("verdict", "counts", "cases")])
    records = (folder / "evalgate-results/attempts.jsonl").read_text().splitlines()
    failed = sum(json.loads(line)["fault"] is not None for line in records)
    same = outcomes[1:].count(outcomes[0])
    return f"One call in ten failing ({failed} in the last run): {same} of {rounds} runs give a clean run's results"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    for scenario in (long_replies, rate_limit, faults):
        with tempfile.TemporaryDirectory() as folder:
            print(scenario(Path(folder), rounds), flush=True)


if __name__ == "__main__":
    main()
