"""How often `gate.watch` turns red on a simulated agent. See docs/reference/statistics.md.

python -m benchmarks.drift [--runs 2000] [TABLE...]
"""

import argparse
import random
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial

from benchmarks.regression import Kind, Run, Scenario, Tally, simulate
from evalgate.base.manifest import Manifest, Watch
from evalgate.base.records import Disposition, Side
from evalgate.gate.evidence import AttemptSummary, CaseKey

TOLERANCES = {"quality": 0.02, "total_cost_usd": 0.2, "avg_latency_seconds": 0.5}
WATCH = tuple(Watch(figure=figure, tolerance=share) for figure, share in TOLERANCES.items())
NO_TOLERANCE = tuple(watch.model_copy(update={"tolerance": 0}) for watch in WATCH)


@dataclass(frozen=True)
class Change:
    score: float = 0  # down by this
    cost: float = 1  # times this


class MeasuredRun(Run):
    """Each case has a level of its own. A judge gives 1 to 5, mostly 4 or 5, and cost and latency are skewed."""

    def __init__(self, change: Change, scenario: Scenario, manifest: Manifest, rng: random.Random) -> None:
        self.changes: dict[Side, Change] = {"baseline": Change(), "head": change}
        self.levels: dict[CaseKey, float] = defaultdict(partial(rng.gauss, 0, 1))
        super().__init__(scenario, manifest, rng)

    def entry(self, key: CaseKey, side: Side, trial: int, disposition: Disposition) -> AttemptSummary:
        rng, level, change = self.rng, self.levels[key], self.changes[side]
        score = min(5, max(1, round(rng.gauss(4.4 + 0.5 * level - change.score, 0.6))))
        cost_usd, latency_s = change.cost * rng.lognormvariate(0.6 * level, 0.3), rng.lognormvariate(level, 0.5)
        return AttemptSummary("", trial, 1, disposition, None, (("quality", score),), 0, latency_s, None, cost_usd)


def watched(scenario: Scenario, change: Change, runs: int) -> Tally:
    return simulate(scenario, runs, start=partial(MeasuredRun, change))


def _steady(cases: int) -> Scenario:
    """Every case passes, so only a watched figure can block."""
    return Scenario(cases=cases, suite=lambda cases, _: [1.0] * cases, watch=WATCH)


TABLES = {
    "unchanged": {
        "200 cases": (Scenario(watch=WATCH), Change()),
        "200 cases in four shards": (Scenario(watch=WATCH, shards=4), Change()),
        "50 cases, every tolerance 0": (Scenario(cases=50, watch=NO_TOLERANCE), Change()),
    },
    "worse": {
        "score down 0.3, 200 cases": (_steady(200), Change(score=0.3)),
        "score down 0.6, 50 cases": (_steady(50), Change(score=0.6)),
        "cost × 1.5, 50 cases": (_steady(50), Change(cost=1.5)),
        "cost × 1.1, 200 cases": (_steady(200), Change(cost=1.1)),
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=2000, help="runs a cell")
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"of {', '.join(TABLES)}; default: all")
    given = parser.parse_args()
    kinds: tuple[Kind, ...] = ("live", "stored")
    for name in given.tables or TABLES:
        print(f"\n| {name} | Live | Stored |\n|:--|--:|--:|")
        for label, (scenario, change) in TABLES[name].items():
            reds = (watched(replace(scenario, kind=kind), change, given.runs).red / given.runs for kind in kinds)
            print(f"| {label} | {' | '.join(f'{red:.1%}' for red in reds)} |", flush=True)


if __name__ == "__main__":
    main()
