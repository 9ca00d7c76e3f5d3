"""How often the regression gate turns red on a simulated agent, and what it costs in calls.

    python -m benchmarks.regression [--runs 2000] [TABLE...]

Only the agent is simulated. `wanted_trials` chooses every trial, and `decide` gives every verdict.
"""

import argparse
import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

from evalgate.base.manifest import (
    AdvisoryBaseline,
    BaselineInfo,
    Execution,
    GateRules,
    LiveSide,
    Manifest,
    Plan,
    PlannedEval,
    Presentation,
    Shard,
    Watch,
)
from evalgate.base.records import Disposition, Side, TargetInfo
from evalgate.gate.evidence import FAIL, PASS, AttemptSummary, CaseKey, Evidence
from evalgate.gate.scheduling import Pace, wanted_trials
from evalgate.gate.verdict import decide

Rates = list[float]
Kind = Literal["live", "stored", "both"]
KINDS: tuple[Kind, ...] = ("live", "stored", "both")
STORED_REPEATS = 5


def usual(cases: int, rng: random.Random) -> Rates:
    """80% of the cases pass 99% of the time, 15% are flaky (60-95%) and 5% mostly fail (0-30%)."""
    flaky, failing = round(0.15 * cases), round(0.05 * cases)
    unsteady = [rng.uniform(0.6, 0.95) for _ in range(flaky)] + [rng.uniform(0, 0.3) for _ in range(failing)]
    return [0.99] * (cases - len(unsteady)) + unsteady


def half_coins(cases: int, rng: random.Random) -> Rates:
    return usual(cases - cases // 2, rng) + [0.5] * (cases // 2)


CHANGES: dict[str, Callable[[Rates], Rates]] = {
    "none": lambda rates: rates,
    "one steady case falls to 0%": lambda rates: [0.0, *rates[1:]],
    "five steady cases fall to 30%": lambda rates: [0.3] * 5 + rates[5:],
    "every case × 0.9": lambda rates: [rate * 0.9 for rate in rates],
}


@dataclass(frozen=True)
class Scenario:
    kind: Kind = "live"
    change: str = "none"
    cases: int = 200
    suite: Callable[[int, random.Random], Rates] = usual
    shards: int = 1
    targets: int = 1
    repeats: int = 1
    ungraded: float = 0  # the share of this side's trials, and of the baseline's extra ones, that get no grade
    budget: int | None = None
    pace: Pace = "single"
    watch: tuple[Watch, ...] = ()
    outside: float | None = None  # both sides' rates are this share of those that a record of the base's commit had


@dataclass
class Tally:
    runs: int = 0
    red: int = 0
    inconclusive: int = 0
    named: int = 0  # runs in which the first case is `regressed`
    calls: int = 0
    most_rounds: int = 0


def manifest_of(scenario: Scenario) -> Manifest:
    targets = tuple(
        TargetInfo(name=f"t{index}", protocol="simulated", location="", digest="") for index in range(scenario.targets)
    )
    names, cases = tuple(each.name for each in targets), {str(index): "" for index in range(scenario.cases)}
    planned = PlannedEval(id="e", file="", line=1, targets=names, repeats=scenario.repeats, cases=cases)
    planned = planned.model_copy(update={"runs_whole": scenario.pace == "whole"})
    stored = (planned.model_copy(update={"repeats": STORED_REPEATS}),) if scenario.kind == "stored" else ()
    plan = Plan(
        evals=(planned,),
        targets=targets,
        gate=GateRules(
            mode="regression", max_extra_trials=scenario.budget, max_infrastructure_rate=1, watch=scenario.watch
        ),
        baseline=BaselineInfo(kind="stored" if stored else "live", targets=targets, evals=stored),
    )
    return Manifest(plan, Execution(version="", started_at="", records_digest=""), Presentation(config=""))


@cache
def _attempt(trial: int, disposition: Disposition) -> AttemptSummary:
    return AttemptSummary("", trial, 1, disposition, None, (), 0, None, None, None)


class Run:
    """One pull request, with a suite and a baseline drawn afresh."""

    def __init__(self, scenario: Scenario, manifest: Manifest, rng: random.Random) -> None:
        self.scenario, self.manifest, self.rng = scenario, manifest, rng
        self.evidence = Evidence()
        self.calls = self.rounds = 0
        self.keys = [(case, target.name) for case in manifest.plan.evals[0].cases for target in manifest.plan.targets]
        before = scenario.suite(len(self.keys), rng)
        self.rates: dict[Side, dict[CaseKey, float]] = {
            "baseline": dict(zip(self.keys, before, strict=True)),
            "head": dict(zip(self.keys, CHANGES[scenario.change](before), strict=True)),
        }
        if scenario.kind == "stored":
            self.draw((key, "baseline", trial) for key in self.keys for trial in range(1, STORED_REPEATS + 1))
            self.calls = 0
        if scenario.kind == "both":
            self.manifest = manifest.with_plan(advisory=self.advisory())
        if scenario.outside is not None:
            record = self.advisory().model_copy(update={"same_commit": True, "gate": manifest.plan.gate})
            self.manifest = manifest.with_plan(advisory=record).with_execution(live_side=LiveSide(knows_base=True))
            for rates in self.rates.values():
                rates.update({key: rate * scenario.outside for key, rate in rates.items()})

    def advisory(self) -> AdvisoryBaseline:
        outcomes: dict[str, dict[str, str]] = {target.name: {} for target in self.manifest.plan.targets}
        for (case, target), rate in self.rates["baseline"].items():
            outcomes[target][case] = "".join(PASS if self.rng.random() < rate else FAIL for _ in range(STORED_REPEATS))
        return AdvisoryBaseline(kind="stored", targets=self.manifest.plan.targets, outcomes=outcomes)

    def play(self) -> None:
        scenario = self.scenario
        for index in range(scenario.shards):
            # Shards share one Evidence, which stands for the merge; each is shown only its own cases.
            own = {key: scenario.pace for key in self.keys if int(key[0]) % scenario.shards == index}
            shard = Shard(index=index + 1, count=scenario.shards) if scenario.shards > 1 else None
            shard_run = self.manifest.with_plan(shard=shard)
            self.draw((key, "head", trial) for key in own for trial in range(1, scenario.repeats + 1))
            while wanted := wanted_trials(shard_run, self.evidence, own):
                self.draw(wanted)
                self.rounds += 1

    def draw(self, trials: Iterable[tuple[CaseKey, Side, int]]) -> None:
        chance, ungraded = self.rng.random, self.scenario.ungraded
        planned = STORED_REPEATS if self.scenario.kind == "stored" else self.scenario.repeats
        for key, side, trial in trials:
            disposition: Disposition = "passed" if chance() < self.rates[side][key] else "behavior_failure"
            # A case that the baseline could not grade must pass, which is outside the bound.
            if ungraded and (side == "head" or trial > planned) and chance() < ungraded:
                disposition = "infrastructure_failure"
            self.evidence.note(key, side, self.entry(key, side, trial, disposition))
            self.calls += 1

    def entry(self, key: CaseKey, side: Side, trial: int, disposition: Disposition) -> AttemptSummary:
        return _attempt(trial, disposition)


def simulate(
    scenario: Scenario, runs: int, seed: int = 1, start: Callable[[Scenario, Manifest, random.Random], Run] = Run
) -> Tally:
    manifest, rng, tally = manifest_of(scenario), random.Random(seed), Tally(runs)
    for _ in range(runs):
        run = start(scenario, manifest, rng)
        run.play()
        decision = decide(run.manifest, run.evidence)
        tally.red += decision.verdict == "failed"
        tally.inconclusive += decision.verdict == "inconclusive"
        tally.named += decision.cases[0].change == "regressed"
        tally.calls += run.calls
        tally.most_rounds = max(tally.most_rounds, run.rounds)
    return tally


def against_the_luckiest(kind: Kind, runs: int, baselines: int = 200) -> Tally:
    """One suite, and one stored run for all pull requests: the one with the most passes of so many."""
    rng = random.Random(1)
    rates = usual(200, rng)
    scenario = Scenario("live", suite=lambda *_: rates)
    recorder = Run(scenario, manifest_of(scenario), rng)
    luckiest = max(
        (recorder.advisory() for _ in range(baselines)), key=lambda advisory: str(advisory.outcomes).count(PASS)
    )

    def start(*given: Any) -> Run:
        run = Run(*given)
        if kind == "both":
            run.manifest = run.manifest.with_plan(advisory=luckiest)
        for case, letters in luckiest.outcomes["t0"].items() if kind == "stored" else ():
            run.evidence.outcomes["baseline"][case, "t0"] = letters
        return run

    return simulate(replace(scenario, kind=kind), runs, start=start)


TABLES: dict[str, dict[str, Scenario]] = {
    "200": {change: Scenario(change=change) for change in CHANGES},
    "20": {change: Scenario(change=change, cases=20) for change in CHANGES},
    "shards": {change: Scenario(change=change, shards=4) for change in CHANGES},
    "junit": {change: Scenario(change=change, cases=50, pace="whole") for change in CHANGES},
    "record": {
        f"{cases} cases, both sides × {share}": Scenario(cases=cases, outside=share)
        for cases in (20, 200)
        for share in (1, 0.95, 0.7)
    },
    "unchanged": {
        "5 cases": Scenario(cases=5),
        "200 cases, half of them coin flips": Scenario(suite=half_coins),
        "40 cases, half of them coin flips, 4 shards": Scenario(cases=40, suite=half_coins, shards=4),
        "20 cases, 3 targets, 3 repeats": Scenario(cases=20, targets=3, repeats=3),
        "50 cases, a fifth of the trials ungraded": Scenario(cases=50, ungraded=0.2),
        "50 cases, a budget of 30": Scenario(cases=50, budget=30),
        "50 cases, in the cloud": Scenario(cases=50, pace="batch"),
    },
}


def cells(scenario: Scenario, tally: Tally) -> str:
    runs = tally.runs
    named = f" (named {tally.named / runs:.1%})" if scenario.change.startswith("one") else ""
    undecided = f" (exit 3: {tally.inconclusive / runs:.1%})" if tally.inconclusive else ""
    return f"{tally.red / runs:.1%}{named}{undecided}, {tally.calls / runs / scenario.cases / scenario.targets:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=2000, help="runs a cell")
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"of {', '.join(TABLES)}, luck; default: all")
    given = parser.parse_args()
    for name in given.tables or (*TABLES, "luck"):
        kinds = {"200": KINDS, "20": KINDS, "luck": KINDS, "record": KINDS[:1]}.get(name, KINDS[:2])
        print(f"\n| {name} | {' | '.join(kinds)} |\n|:--|{'--:|' * len(kinds)}")
        if name == "luck":
            row = (cells(Scenario(), against_the_luckiest(kind, given.runs)) for kind in KINDS[1:])
            print(f"| The luckiest of 200 stored baselines | | {' | '.join(row)} |")
        for label, scenario in TABLES.get(name, {}).items():
            row = (cells(scenario, simulate(replace(scenario, kind=kind), given.runs)) for kind in kinds)
            print(f"| {label} | {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
