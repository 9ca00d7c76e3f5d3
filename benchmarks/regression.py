"""How often the regression gate turns red on a simulated agent, and what it costs in calls.

    python -m benchmarks.regression [--runs 1000] [TABLE...]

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
from evalgate.base.records import Disposition, Fault, Side, TargetInfo
from evalgate.gate.evidence import FAIL, PASS, AttemptSummary, CaseKey, CheckSummary, Evidence, Failure
from evalgate.gate.scheduling import Pace, wanted_trials
from evalgate.gate.verdict import decide
from evalgate.suite.recording import repeats_of_only_baseline

Rates = list[float]
Kind = Literal["live", "stored", "both"]
KINDS: tuple[Kind, ...] = ("stored", "both", "live")


def usual(cases: int, rng: random.Random) -> Rates:
    """80% of the cases pass 99% of the time, 15% are flaky (60-95%) and 5% mostly fail (0-30%)."""
    flaky, failing = round(0.15 * cases), round(0.05 * cases)
    unsteady = [rng.uniform(0.6, 0.95) for _ in range(flaky)] + [rng.uniform(0, 0.3) for _ in range(failing)]
    return [0.99] * (cases - len(unsteady)) + unsteady


def half_coins(cases: int, rng: random.Random) -> Rates:
    return usual(cases - cases // 2, rng) + [0.5] * (cases // 2)


def hard(cases: int, rng: random.Random) -> Rates:
    """They pass 42% of the time, and about half of them between 15% and 85%. The steadiest come first."""
    return sorted((rng.betavariate(0.5, 0.7) for _ in range(cases)), reverse=True)


def all_alike(cases: int, rng: random.Random) -> Rates:
    """Each passes 90% of the time, which is the noisiest way for a suite to do so."""
    return [0.9] * cases


CHANGES: dict[str, Callable[[Rates], Rates]] = {
    "none": lambda rates: rates,
    "one steady case falls to 0%": lambda rates: [0.0, *rates[1:]],
    "one steady case falls to 50%": lambda rates: [0.5, *rates[1:]],
    "five steady cases fall to 30%": lambda rates: [0.3] * 5 + rates[5:],
    "every case × 0.9": lambda rates: [rate * 0.9 for rate in rates],
    "90% falls to 75%": lambda rates: [rate * 75 / 90 for rate in rates],
}
# A run that misses one of these is green, and must not say that it ruled it out.
SMALL_FALLS = {
    f"every case × {factor}": lambda rates, factor=factor: [rate * factor for rate in rates]
    for factor in (0.98, 0.96, 0.94)
}


@dataclass(frozen=True)
class Scenario:
    kind: Kind = "live"
    change: str = "none"
    cases: int = 200
    suite: Callable[[int, random.Random], Rates] = usual
    stored: int = 5  # the repeats of a stored run
    shards: int = 1
    targets: int = 1
    repeats: int = 1
    ungraded: float = 0  # the share of this side's trials, and of the baseline's extra ones, that get no grade
    budget: int | None = None
    pace: Pace = "single"
    watch: tuple[Watch, ...] = ()
    outside: float | None = None  # both sides' rates are this share of those that a record of the base's commit had
    banned_calls: float = 0  # the share of trials, on both sides, that call a banned tool


@dataclass
class Tally:
    runs: int = 0
    red: int = 0
    inconclusive: int = 0
    named: int = 0  # runs in which the first case is `regressed`
    improved: int = 0  # runs that call some case `improved`
    overclaimed: int = 0  # green runs whose `rules_out` is below the true fall
    calls: int = 0
    most_rounds: int = 0


def manifest_of(scenario: Scenario) -> Manifest:
    targets = tuple(
        TargetInfo(name=f"t{index}", protocol="simulated", location="", digest="") for index in range(scenario.targets)
    )
    names, cases = tuple(each.name for each in targets), {str(index): "" for index in range(scenario.cases)}
    planned = PlannedEval(id="e", file="", line=1, targets=names, repeats=scenario.repeats, cases=cases)
    planned = planned.model_copy(update={"runs_whole": scenario.pace == "whole"})
    stored = (planned.model_copy(update={"repeats": scenario.stored}),) if scenario.kind == "stored" else ()
    plan = Plan(
        evals=(planned,),
        targets=targets,
        gate=GateRules(
            mode="regression", max_extra_trials=scenario.budget, max_infrastructure_rate=1, watch=scenario.watch
        ),
        baseline=BaselineInfo(kind="stored" if stored else "live", targets=targets, evals=stored),
    )
    return Manifest(plan, Execution(version="", started_at="", records_digest=""), Presentation(config=""))


_OUTAGE = Fault(source="agent", category="timeout", message="simulated", retryable=False)
_BROKEN_BAN = Failure("e", "", (CheckSummary("ban", False, "called_tool", 1, failed=True, soft=False, bans_tool=True),))


@cache
def _attempt(trial: int, disposition: Disposition) -> AttemptSummary:
    fault = _OUTAGE if disposition == "infrastructure_failure" else None
    return AttemptSummary("", trial, 1, disposition, fault, (), 0, None, None, None)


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
            "head": dict(zip(self.keys, (CHANGES | SMALL_FALLS)[scenario.change](before), strict=True)),
        }
        if scenario.kind == "stored":
            self.draw((key, "baseline", trial) for key in self.keys for trial in range(1, scenario.stored + 1))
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
            outcomes[target][case] = "".join(
                PASS if self.rng.random() < rate else FAIL for _ in range(self.scenario.stored)
            )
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
        planned = self.scenario.stored if self.scenario.kind == "stored" else self.scenario.repeats
        for key, side, trial in trials:
            disposition: Disposition = "passed" if chance() < self.rates[side][key] else "behavior_failure"
            # A case that the baseline could not grade must pass, which is outside the bound.
            if ungraded and (side == "head" or trial > planned) and chance() < ungraded:
                disposition = "infrastructure_failure"
            attempt = self.entry(key, side, trial, disposition)
            if self.scenario.banned_calls and chance() < self.scenario.banned_calls:
                attempt = replace(attempt, disposition="behavior_failure", failure=_BROKEN_BAN)
            self.evidence.note(key, side, attempt)
            self.calls += 1

    @property
    def true_fall(self) -> float:
        return (sum(self.rates["baseline"].values()) - sum(self.rates["head"].values())) / len(self.keys)

    def entry(self, key: CaseKey, side: Side, trial: int, disposition: Disposition) -> AttemptSummary:
        return _attempt(trial, disposition)


def simulate(
    scenario: Scenario, runs: int, seed: int = 1, start: Callable[[Scenario, Manifest, random.Random], Run] = Run
) -> Tally:
    manifest, rng, tally = manifest_of(scenario), random.Random(seed), Tally(runs)
    for _ in range(runs):
        run = start(scenario, manifest, rng)
        run.play()
        merged = run.manifest.with_execution(merged_shards=scenario.shards if scenario.shards > 1 else None)
        decision = decide(merged, run.evidence)
        tally.red += decision.verdict == "failed"
        tally.inconclusive += decision.verdict == "inconclusive"
        tally.named += decision.cases[0].change == "regressed"
        tally.improved += any(case.change == "improved" for case in decision.cases)
        if decision.verdict == "passed" and decision.comparison and decision.comparison.rules_out is not None:
            tally.overclaimed += decision.comparison.rules_out < run.true_fall
        tally.calls += run.calls
        tally.most_rounds = max(tally.most_rounds, run.rounds)
    return tally


def against_the_luckiest(scenario: Scenario, runs: int, baselines: int = 200) -> Tally:
    """One suite, and one stored run for all pull requests: the one with the most passes of so many."""
    rng = random.Random(1)
    rates = usual(scenario.cases, rng)
    scenario = replace(scenario, suite=lambda *_: rates)
    recorder = Run(scenario, manifest_of(scenario), rng)
    luckiest = max(
        (recorder.advisory() for _ in range(baselines)), key=lambda advisory: str(advisory.outcomes).count(PASS)
    )

    def start(*given: Any) -> Run:
        run = Run(*given)
        if scenario.kind == "both":
            run.manifest = run.manifest.with_plan(advisory=luckiest)
        else:
            for case, letters in luckiest.outcomes["t0"].items():
                run.evidence.outcomes["baseline"][case, "t0"] = letters
        return run

    return simulate(scenario, runs, start=start)


def as_recorded(scenario: Scenario, kind: Kind) -> Scenario:
    """With as many stored repeats as the action records."""
    if kind == "stored" and scenario.pace != "whole":
        return replace(scenario, kind=kind, stored=repeats_of_only_baseline(scenario.cases))
    return replace(scenario, kind=kind)


_BREAKS = [change for change in CHANGES if change != "90% falls to 75%"]
TABLES: dict[str, dict[str, Scenario]] = {
    "20": {change: Scenario(change=change, cases=20) for change in _BREAKS},
    "200": {change: Scenario(change=change) for change in _BREAKS},
    "noisy": {
        "25 cases at 90%, unchanged": Scenario(cases=25, suite=all_alike),
        "25 cases at 90% fall to 75%": Scenario(cases=25, suite=all_alike, change="90% falls to 75%"),
        "20 cases at 42%, unchanged": Scenario(cases=20, suite=hard),
        "20 cases at 42%, every case × 0.9": Scenario(cases=20, suite=hard, change="every case × 0.9"),
        "20 cases at 42%, the steadiest falls to 0%": Scenario(
            cases=20, suite=hard, change="one steady case falls to 0%"
        ),
    },
    "luck": {f"{cases} cases, unchanged": Scenario(cases=cases) for cases in (20, 200)},
    "bans": {
        f"{cases} cases, a banned call in {share:.1%} of the trials": Scenario(cases=cases, banned_calls=share)
        for cases in (20, 200)
        for share in (0.002, 0.01, 0.05)
    },
    "rules_out": {
        f"{cases} cases, {change}": Scenario(cases=cases, change=change)
        for cases in (20, 200)
        for change in SMALL_FALLS
    },
    "shards": {change: Scenario(change=change, shards=4) for change in _BREAKS},
    "junit": {change: Scenario(change=change, cases=50, pace="whole") for change in _BREAKS},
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
COLUMNS: dict[str, tuple[Kind, ...]] = {"luck": ("stored", "both"), "record": ("live",)}


def cell(table: str, scenario: Scenario, runs: int) -> str:
    """The share of red runs, and the calls of a run."""
    measure = against_the_luckiest if table == "luck" else simulate
    tally = measure(scenario, runs)
    green = runs - tally.red - tally.inconclusive
    notes = []
    if scenario.change.startswith("one"):
        notes.append(f"named {tally.named / runs:.1%}")
    if tally.inconclusive:
        notes.append(f"exit 3: {tally.inconclusive / runs:.1%}")
    if scenario.change == "none" and tally.improved:
        notes.append(f"improved: {tally.improved / runs:.1%}")
    if tally.overclaimed or table == "rules_out":
        notes.append(f"`rules_out` too low in {tally.overclaimed} of {green} green")
    text = f"{tally.red / runs:.1%}, {tally.calls / runs:.0f}"
    if notes:
        text += f" ({'; '.join(notes)})"
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=1000, help="runs a cell")
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"of {', '.join(TABLES)}; default: all")
    given = parser.parse_args()
    for table in given.tables or TABLES:
        kinds = COLUMNS.get(table, KINDS)
        print(f"\n| {table} | {' | '.join(kinds)} |\n|:--|{'--:|' * len(kinds)}")
        for label, scenario in TABLES[table].items():
            cells = [cell(table, as_recorded(scenario, kind), given.runs) for kind in kinds]
            print(f"| {label} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
