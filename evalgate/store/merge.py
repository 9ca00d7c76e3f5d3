"""Joins the records of a run's shards into one run. It calls no agent."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TypeVar

from evalgate.base.errors import UsageError
from evalgate.base.manifest import LiveSide, Manifest, Shard, Stop
from evalgate.base.text import counted
from evalgate.store.folder import BASELINE, Store
from evalgate.store.images import IMAGES
from evalgate.store.migrations import completed_plan
from evalgate.store.resume import difference, same_baseline

_T = TypeVar("_T")


def merge_folders(folders: Sequence[Path], out: Path) -> Store:
    """The merged store, not yet sealed. A missing shard leaves its cases ungraded."""
    if any(folder.resolve() == out.resolve() for folder in folders):
        raise UsageError("is both a shard and the output", "Choose another `out`", where=out)
    shards = _newest_of_each([Store.open(folder) for folder in folders])
    plans = [store.manifest.plan for store in shards.values()]
    for store in shards.values():
        store.manifest = replace(store.manifest, plan=completed_plan(store.manifest.plan, plans))

    started = [store for store in shards.values() if store.manifest.plan.evals]
    first = (started or list(shards.values()))[0]
    for store in started:
        if cause := _why_not_mergeable(store.manifest, first.manifest):
            refusal = f"cannot be merged with {first.folder}: its records are of {cause}"
            raise UsageError(refusal, "Run all shards again", where=store.folder)

    manifests = {}
    for index, store in shards.items():
        if store.manifest.plan.unaffected == first.manifest.plan.unaffected:  # otherwise its cases are missing
            manifests[index] = store.manifest
    merged = Store.create(out, _merged_manifest(first.manifest, manifests, _shard_of(first).count))
    for attempt in first.records(BASELINE):
        merged.append(attempt, BASELINE)
    for store in shards.values():
        for attempt in store.records():
            merged.append(attempt)
    merged.images.take_from(store.path(IMAGES) for store in shards.values())
    return merged


def _why_not_mergeable(one: Manifest, other: Manifest) -> str | None:
    if cause := difference(one, other):
        return cause
    if not same_baseline(one.plan.baseline, other.plan.baseline):
        return "a run with another baseline"
    if one.plan.judges != other.plan.judges:
        return "a run with another judge"
    return None


def _merged_manifest(first: Manifest, by_index: Mapping[int, Manifest], count: int) -> Manifest:
    manifests = by_index.values()
    executions = [manifest.execution for manifest in manifests]
    regraded = next((manifest.plan.regraded for manifest in manifests if manifest.plan.regraded), None)
    merged = first.with_plan(shard=None, regraded=regraded)
    merged = merged.with_execution(
        merged_shards=count,
        started_at=min(execution.started_at for execution in executions),
        duration_s=max(execution.duration_s or 0 for execution in executions),
        datasets=_union(execution.datasets for execution in executions),
        remote_runs=_union(execution.remote_runs for execution in executions),
        live_side=_live_side([execution.live_side for execution in executions if execution.live_side]),
        stop=_stop(by_index, count),
        records_digest=None,
    )
    return merged.with_presentation(
        notes=_union(manifest.presentation.notes for manifest in manifests),
        blind_spots=_union(manifest.presentation.blind_spots for manifest in manifests),
        links=_union(manifest.presentation.links for manifest in manifests),
    )


def _live_side(sides: Sequence[LiveSide]) -> LiveSide | None:
    """The worst that any shard found, with the cases that each learnt of."""
    if not sides:
        return None
    worst = max(sides, key=lambda side: (side.flaw is not None, side.lacks is not None))
    return worst.with_cases_of(sides)


def _union(groups: Iterable[Iterable[_T]]) -> tuple[_T, ...]:
    return tuple(dict.fromkeys(chain.from_iterable(groups)))


def _shard_of(store: Store) -> Shard:
    shard = store.manifest.plan.shard
    if shard is None:
        raise UsageError("is a whole run, not a shard", "Run each shard with `--shard I/N`", where=store.folder)
    return shard


def _newest_of_each(stores: Sequence[Store]) -> dict[int, Store]:
    """By the shard's index. A workflow that was run again has several of one shard."""
    by_run_attempt: dict[tuple[int, int], Store] = {}
    for store in stores:
        shard, count = _shard_of(store), _shard_of(stores[0]).count
        if shard.count != count:
            cause = f"is one of {shard.count} shards, but {stores[0].folder} is one of {count}"
            raise UsageError(cause, "Give every shard the same N", where=store.folder)
        run_attempt = store.manifest.presentation.origin.run_attempt or 0
        twin = by_run_attempt.setdefault((shard.index, run_attempt), store)
        if twin is not store:
            raise UsageError(
                f"shard {shard.index}/{count} was given twice: {twin.folder} and {store.folder}", "Keep one"
            )
    return {index: store for (index, _), store in sorted(by_run_attempt.items())}


def _stop(by_index: Mapping[int, Manifest], count: int) -> Stop | None:
    for manifest in by_index.values():
        if manifest.execution.stop and manifest.execution.stop.verdict == "invalid":
            return manifest.execution.stop
    shards_by_stop = defaultdict(list)
    for index in range(1, count + 1):
        if stop := _why_unfinished(by_index.get(index)):
            shards_by_stop[stop.message, stop.headline].append(f"{index}/{count}")
    gaps = []
    for (message, headline), names in shards_by_stop.items():
        which = f"shard {', '.join(names)} is missing or unfinished"
        gaps.append(
            Stop(verdict="inconclusive", message=f"{which}: {message}", headline=f"{which}: {headline or message}")
        )
    if not gaps:
        return None
    return gaps[0].model_copy(update={"message": "; ".join(gap.message for gap in gaps)})


def _why_unfinished(manifest: Manifest | None) -> Stop | None:
    if manifest is None:
        return Stop(verdict="inconclusive", message="no records arrived; run the shard again")
    if manifest.execution.stop is None and manifest.execution.records_digest is None:
        return Stop(verdict="inconclusive", message="killed before it ended")
    return manifest.execution.stop


def awaits_merge(manifest: Manifest) -> bool:
    """A shard's job is to store its records. It exits 0, and only the merge gives a verdict."""
    stop = manifest.execution.stop
    return manifest.plan.shard is not None and not (stop and stop.verdict == "invalid")


def describe_shard(store: Store) -> str:
    shard = _shard_of(store)
    cases = counted(len(list(store.evidence.cases())), "case")
    name = f"Shard {shard.index}/{shard.count}"
    text = f"{name} stored the records of {cases} in {store.folder}; the merge gives the verdict."
    if store.manifest.execution.stop:
        text += f" It ended early: {store.manifest.execution.stop.message}."
    return text
