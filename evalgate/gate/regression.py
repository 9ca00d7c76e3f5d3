"""Says which trials a comparison still needs: a live baseline's, and extra ones where there is doubt."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Literal, NamedTuple

from evalgate.base.records import Manifest, Side
from evalgate.gate.budget import budget_of, cost_of, extra_trials, planned_cases
from evalgate.gate.evidence import MISSING, PASS, CaseKey, Evidence
from evalgate.gate.exact import Table, sign_p, stratified_p
from evalgate.gate.findings import Samples, by_target, case_fell, flips, suite_change
from evalgate.gate.samples import LAST_LOOK, LOOKS, WHOLE_RUNS_LOOK, Sample, samples_of
from evalgate.gate.verdict import decide

# What a round costs. A batch takes long however small it is, and some tools can only run their whole suite again.
Pace = Literal["single", "batch", "whole"]
# A suspect's fresh trials after each round.
_STEPS: dict[Pace, tuple[int, ...]] = {
    "single": (1, 2, 3, 4, 6, 9, 12, 18, 24, 36, 48, LAST_LOOK),
    "batch": (3, 12, LAST_LOOK),
    "whole": (1, 2, 3, 4, 6, 9, WHOLE_RUNS_LOOK, 24),
}
# The whole suite runs again beside a live baseline while its p-value is this low, before each of three rounds.
_SUITE_DOUBTS, _GUIDED_DOUBTS = (0.2, 0.2, 0.2), (0.35, 0.2, 0.1)
# A live baseline runs the whole suite if its p-value against a stored guide is this low.
_GUIDE_DOUBT, _STEADY_DOUBT = 0.06, 0.03
_NAMED = 10  # about as many failures as a comment names unfolded


class Wanted(NamedTuple):
    key: CaseKey
    side: Side
    trial: int


def wanted_trials(manifest: Manifest, evidence: Evidence, own: Mapping[CaseKey, Pace]) -> list[Wanted]:
    """The next round for the cases in `own`; empty once there is nothing more to learn or to spend.

    It never asks for a trial that has a record, graded or not, nor for one past the last look, so it ends.
    """
    samples = samples_of(manifest, evidence, own)
    if not samples:
        return []
    if owed := [*_first_round(manifest, samples), *_unfinished(samples)]:
        return owed
    left = budget_of(manifest) * len(samples) // planned_cases(manifest) - extra_trials(samples)
    batched = {target for (_, target), pace in own.items() if pace == "batch"}
    suite_round = list(_suite_round(manifest, samples, left, batched))
    suspects = {key: sample for key, sample in samples.items() if sample.suspect}
    cases = planned_cases(manifest)
    # A leg supposes that every other leg's case is a suspect, so what it finds enough is enough in the merge.
    fallen = {
        key for key in suspects if case_fell(manifest, suspects[key], len(suspects) + cases - len(samples), cases)
    }
    open_ = {key: sample for key, sample in suspects.items() if _goes_on(sample, own[key]) and key not in fallen}
    named = _to_be_named(manifest, evidence, suspects, fallen)
    if (suite_round or open_.keys() - named) and _is_red(manifest, evidence, any_fell=bool(fallen)):
        suite_round, open_ = [], {key: open_[key] for key in named if key in open_}
    return suite_round or list(_follow_ups(open_, left, own))


def _to_be_named(
    manifest: Manifest, evidence: Evidence, suspects: Samples, fallen: Collection[CaseKey]
) -> list[CaseKey]:
    """The suspects that a red run still confirms. A comment has a row for each cause, so each kind gets one first."""
    # Those that have had trials keep their places, or each that is cleared would make room for another.
    ranked = sorted(suspects, key=lambda key: (key not in fallen, -suspects[key].fresh, -suspects[key].drop))
    eval_of = {case: planned.id for planned in manifest.evals for case in planned.cases}

    def kind(key: CaseKey) -> tuple[str, ...]:
        failure = next(each for each in evidence.trials(key).values() if each.disposition == "behavior_failure")
        return eval_of[key[0]], key[1], *(name for name, score in failure.scores if not score)

    firsts = set({kind(key): key for key in reversed(ranked)}.values())
    return sorted(ranked, key=lambda key: key not in firsts)[:_NAMED]


def _goes_on(sample: Sample, pace: Pace) -> bool:
    """Whole runs cost so much that the last step is only for a case that has passed none."""
    *_, usual, most = _STEPS[pace]
    too_dear = pace == "whole" and sample.fresh >= (usual if PASS in sample.here[sample.repeats :] else most)
    return sample.worth_more and not too_dear


def _is_red(manifest: Manifest, evidence: Evidence, *, any_fell: bool) -> bool:
    if manifest.shard:  # only the merge can test the suite
        return any_fell and manifest.gate.mode == "regression"
    return decide(manifest, evidence).verdict == "failed"


def _first_round(manifest: Manifest, samples: Samples) -> Iterator[Wanted]:
    """A live baseline's planned trials: of each failure, and of every case on a target whose suite is compared."""
    awaiting = {key: sample for key, sample in samples.items() if sample.awaits_baseline}
    compared = _compared_whole(manifest, samples) if awaiting else ()
    for key, sample in awaiting.items():
        if sample.failed or key[1] in compared:
            yield from _missing(key, "baseline", sample.before, range(sample.repeats))


def _compared_whole(manifest: Manifest, samples: Samples) -> Collection[str]:
    every = {target.name for target in manifest.targets}
    # A leg cannot know of the others' failures, and the default mode is there to compare.
    if manifest.gate.watch or manifest.shard or manifest.gate.mode != "regression":
        return every
    if manifest.guide is None:  # with no failure there is nothing to excuse
        return every if any(sample.failed and not sample.absent for sample in samples.values()) else ()
    tables: dict[str, Counter[Table]] = defaultdict(Counter)
    for (_, target), sample in samples.items():
        tables[target][sample.beside_hint] += 1
    return {target for target, own in tables.items() if _looks_fallen(own)}


def _looks_fallen(tables: Counter[Table]) -> bool:
    """Cases that were fixed since the guide was stored would hide as many losses, so it also looks without them."""
    steady = Counter(
        {each: cases for each, cases in tables.items() if each.passes_before + each.passes_here > each.trials_here}
    )
    return stratified_p(tables) <= _GUIDE_DOUBT or stratified_p(steady) <= _STEADY_DOUBT


def _unfinished(samples: Samples) -> Iterator[Wanted]:
    """Half a pair is always completed, so that whether a pair counts never depends on its outcome."""
    for key, sample in samples.items():
        if sample.unfinished:
            yield from _up_to(key, sample, sample.fresh)


def _suite_round(manifest: Manifest, samples: Samples, left: int, batched: Collection[str]) -> Iterator[Wanted]:
    if not (manifest.baseline and manifest.baseline.kind == "live"):
        return
    doubts = _GUIDED_DOUBTS if manifest.guide else _SUITE_DOUBTS
    for target, alike in by_target(manifest, samples).items():
        done = min(sample.fresh for sample in alike)
        at_worst = Counter(sample.at_worst for sample in alike.elements())
        if done >= len(doubts) or sign_p(*flips(at_worst, done)) > doubts[done]:
            continue
        if suite_change(manifest, target, alike, alike).change == "regressed":
            continue
        for fresh in range(len(doubts) if target in batched else done + 1, done, -1):
            compared = ((key, sample) for key, sample in samples.items() if key[1] == target and sample.compared)
            wanted = [each for key, sample in compared for each in _up_to(key, sample, fresh)]
            # Half is kept for single cases, which a small budget serves better.
            if 2 * len(wanted) <= left:
                left -= len(wanted)
                yield from wanted
                break


def _follow_ups(suspects: Samples, left: int, paces: Mapping[CaseKey, Pace]) -> Iterator[Wanted]:
    for key, sample in sorted(suspects.items(), key=lambda pair: (-pair[1].drop, -pair[1].fresh)):
        steps = _STEPS[paces[key]]
        step = min(next(each for each in steps if each > sample.fresh), sample.fresh + left // cost_of(sample, 1))
        if step <= sample.fresh:
            return
        yield from _up_to(key, sample, step)
        # Enough is set aside to confirm a clear fall: a short budget had better settle some cases than begin all.
        enough = next(look for look in LOOKS if look >= max(step, 12)) if sample.looks_fallen else step
        left -= cost_of(sample, enough - sample.fresh)


def _up_to(key: CaseKey, sample: Sample, fresh: int) -> Iterator[Wanted]:
    indexes = range(sample.repeats, sample.repeats + fresh)
    yield from _missing(key, "head", sample.here, indexes)
    if sample.live:
        yield from _missing(key, "baseline", sample.before, indexes)


def _missing(key: CaseKey, side: Side, outcomes: str, indexes: range) -> list[Wanted]:
    return [Wanted(key, side, index + 1) for index in indexes if index >= len(outcomes) or outcomes[index] == MISSING]
