"""Joins the records of a matrix's legs into one run. It calls no agent."""

from collections.abc import Sequence
from pathlib import Path

from evalgate.base.errors import UsageError
from evalgate.base.records import Manifest, Shard, Stop
from evalgate.store.folder import BASELINE, Store
from evalgate.store.resume import difference, same_baseline


def merge_legs(folders: Sequence[Path], out: Path) -> Store:
    """The merged store, not yet sealed. A missing leg leaves its cases ungraded."""
    if any(folder.resolve() == out.resolve() for folder in folders):
        raise UsageError(f"{out}: is both a leg and the output. Choose another `out`.")
    legs = _newest_of_each([Store.open(folder) for folder in folders])
    started = [leg for leg in legs.values() if leg.manifest.evals]
    first = (started or list(legs.values()))[0]
    judges = next(filter(None, (leg.manifest.judges for leg in started)), {})  # the first release named none
    for leg in started:
        cause = difference(leg.manifest, first.manifest)
        if cause is None and not same_baseline(leg.manifest.baseline, first.manifest.baseline):
            cause = "a run with another baseline"
        if cause is None and leg.manifest.judges not in ({}, judges):
            cause = "a run with another judge"
        if cause:
            refusal = f"{leg.folder}: cannot be merged with {first.folder}"
            raise UsageError(f"{refusal}: its records are of {cause}. Run all legs again.")

    manifests = [leg.manifest for leg in legs.values()]
    count = _shard(first).count
    whole: dict[str, object] = {
        "shard": None,
        "merged_shards": count,
        "started_at": min(each.started_at for each in manifests),
        "duration_s": max(each.duration_s or 0 for each in manifests),
        "stop": _stop({index: leg.manifest for index, leg in legs.items()}, count),
        "records_digest": None,
        "judges": judges,
        "rules_version": max(each.rules_version for each in manifests),
        "regraded": next(filter(None, (each.regraded for each in manifests)), None),
    }
    for name in ("notes", "links", "datasets", "remote_runs"):
        whole[name] = tuple(dict.fromkeys(item for manifest in manifests for item in getattr(manifest, name)))
    store = Store.create(out, first.manifest.model_copy(update=whole))
    for attempt in first.records(BASELINE):
        store.append(attempt, BASELINE)
    for leg in legs.values():
        for attempt in leg.records():
            store.append(attempt)
    return store


def _shard(leg: Store) -> Shard:
    if leg.manifest.shard is None:
        raise UsageError(f"{leg.folder}: is a whole run, not a leg. Run each leg with `--shard I/N`.")
    return leg.manifest.shard


def _newest_of_each(stores: Sequence[Store]) -> dict[int, Store]:
    by_attempt: dict[tuple[int, int], Store] = {}
    for store in stores:
        shard, other = _shard(store), _shard(stores[0])
        if shard.count != other.count:
            found = f"{store.folder}: is one of {shard.count} shards, but {stores[0].folder} is one of {other.count}"
            raise UsageError(f"{found}. Give every leg the same N.")
        twin = by_attempt.setdefault((shard.index, store.manifest.origin.run_attempt or 0), store)
        if twin is not store:
            both = f"{twin.folder} and {store.folder}"
            raise UsageError(f"shard {shard.index}/{shard.count} was given twice: {both}. Keep one.")
    return {index: store for (index, _), store in sorted(by_attempt.items())}


def _stop(legs: dict[int, Manifest], count: int) -> Stop | None:
    if invalid := [leg.stop for leg in legs.values() if leg.stop and leg.stop.verdict == "invalid"]:
        return invalid[0]
    causes: dict[str, list[str]] = {}
    for index in range(1, count + 1):
        leg = legs.get(index)
        if leg is None:
            causes.setdefault("no records arrived; run the leg again", []).append(f"{index}/{count}")
        elif leg.stop or leg.records_digest is None:
            causes.setdefault(leg.stop.message if leg.stop else "killed before it ended", []).append(f"{index}/{count}")
    gaps = (f"shard {', '.join(names)} is missing or unfinished: {cause}" for cause, names in causes.items())
    return Stop(verdict="inconclusive", message="; ".join(gaps)) if causes else None
