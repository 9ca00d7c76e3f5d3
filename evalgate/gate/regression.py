"""Says which trials a comparison still needs: a live baseline's, and extra ones where there is doubt."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from evalgate.base.records import Manifest, Side
from evalgate.gate.evidence import MISSING, CaseKey, Evidence
from evalgate.gate.exact import sign_p
from evalgate.gate.findings import Samples, by_target, case_fell, flips, suite_change
from evalgate.gate.samples import LAST_LOOK, LOOKS, Sample, samples_of

# A suspect's fresh trials after each round. A batch takes minutes however small it is.
_STEPS = (1, 2, 4, 6, 9, 12, 18, 24, 36, 48, LAST_LOOK)
_BATCH_STEPS = (3, 12, LAST_LOOK)
# The whole suite runs again beside a live baseline, so many times at most, while its p-value is this low.
_SUITE_ROUNDS, _SUITE_DOUBT = 3, 0.2


class Wanted(NamedTuple):
    key: CaseKey
    side: Side
    trial: int


def planned_cases(manifest: Manifest) -> int:
    return sum(len(planned.cases) * len(planned.targets) for planned in manifest.evals)


def budget_of(manifest: Manifest) -> int:
    """The most extra trials of a whole run, both sides counted."""
    chosen = manifest.gate.max_extra_trials
    return 1000 + 6 * planned_cases(manifest) if chosen is None else chosen


def extra_trials(samples: Samples) -> int:
    return sum(_cost(sample, sample.fresh) for sample in samples.values() if sample.fresh)


def wanted_trials(
    manifest: Manifest, evidence: Evidence, own: Collection[CaseKey], batched: Collection[str] = ()
) -> list[Wanted]:
    """The next round for the cases in `own`; empty once there is nothing more to learn or to spend.

    `batched` names the targets whose trials run in batches, which get fewer and larger rounds.
    It never asks for a trial that has a record, graded or not, nor for one past the last look, so it ends.
    """
    samples = samples_of(manifest, evidence, own)
    if not samples:
        return []
    if owed := [*_first_round(manifest, samples), *_unfinished(samples)]:
        return owed
    left = budget_of(manifest) * len(samples) // planned_cases(manifest) - extra_trials(samples)
    return list(_suite_round(manifest, samples, left, batched)) or list(_follow_ups(manifest, samples, left, batched))


def _first_round(manifest: Manifest, samples: Samples) -> Iterator[Wanted]:
    if not (manifest.baseline and manifest.baseline.kind == "live"):
        return
    # With no failure there is nothing to excuse. A leg cannot know that, and the default mode is there to compare.
    optional = manifest.gate.mode == "regression" and manifest.shard is None
    if optional and not any(sample.failed and not sample.absent for sample in samples.values()):
        return
    for key, sample in samples.items():
        if sample.awaits_baseline:
            yield from _missing(key, "baseline", sample.before, range(sample.repeats))


def _unfinished(samples: Samples) -> Iterator[Wanted]:
    """Half a pair is always completed, so that whether a pair counts never depends on its outcome."""
    for key, sample in samples.items():
        if sample.unfinished:
            yield from _up_to(key, sample, sample.fresh)


def _suite_round(manifest: Manifest, samples: Samples, left: int, batched: Collection[str]) -> Iterator[Wanted]:
    if not (manifest.baseline and manifest.baseline.kind == "live"):
        return
    for target, alike in by_target(samples).items():
        done = min(sample.fresh for sample in alike)
        at_worst = Counter(sample.at_worst for sample in alike.elements())
        if done >= _SUITE_ROUNDS or sign_p(*flips(at_worst, done)) > _SUITE_DOUBT:
            continue
        if suite_change(manifest, target, alike, alike).change == "regressed":
            continue
        for fresh in range(_SUITE_ROUNDS if target in batched else done + 1, done, -1):
            compared = ((key, sample) for key, sample in samples.items() if key[1] == target and sample.compared)
            wanted = [each for key, sample in compared for each in _up_to(key, sample, fresh)]
            # Half is kept for single cases, which a small budget serves better.
            if 2 * len(wanted) <= left:
                left -= len(wanted)
                yield from wanted
                break


def _follow_ups(manifest: Manifest, samples: Samples, left: int, batched: Collection[str]) -> Iterator[Wanted]:
    suspects = [(key, sample) for key, sample in samples.items() if sample.suspect]
    cases = planned_cases(manifest)
    # A leg supposes that every other leg's case is a suspect, so what it finds enough is enough in the merge.
    most = len(suspects) + cases - len(samples)
    open_ = [(key, each) for key, each in suspects if each.worth_more and not case_fell(manifest, each, most, cases)]
    for key, sample in sorted(open_, key=lambda pair: (-pair[1].drop, -pair[1].fresh)):
        steps = _BATCH_STEPS if key[1] in batched else _STEPS
        step = min(next(each for each in steps if each > sample.fresh), sample.fresh + left // _cost(sample, 1))
        if step <= sample.fresh:
            return
        yield from _up_to(key, sample, step)
        # Enough is set aside to confirm a clear fall: a short budget had better settle some cases than begin all.
        enough = next(look for look in LOOKS if look >= max(step, 12)) if sample.looks_fallen else step
        left -= _cost(sample, enough - sample.fresh)


def _cost(sample: Sample, fresh: int) -> int:
    return 2 * fresh if sample.live else fresh


def _up_to(key: CaseKey, sample: Sample, fresh: int) -> Iterator[Wanted]:
    indexes = range(sample.repeats, sample.repeats + fresh)
    yield from _missing(key, "head", sample.here, indexes)
    if sample.live:
        yield from _missing(key, "baseline", sample.before, indexes)


def _missing(key: CaseKey, side: Side, outcomes: str, indexes: range) -> list[Wanted]:
    return [Wanted(key, side, index + 1) for index in indexes if index >= len(outcomes) or outcomes[index] == MISSING]
