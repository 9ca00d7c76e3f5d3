"""Takes up the records of a run that was cut short, if they are of this very run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.base.records import BaselineInfo, Manifest, PlannedEval, TargetInfo
from evalgate.store.folder import MANIFEST, Store, bring_back, earlier_runs, read_manifest

_RENEWED = (
    "origin",
    "targets",
    "judges",
    "rules_version",
    "imports_digest",
    "baseline",
    "guide",
    "touched_files",
    "notes",
    "comment_template",
)
_NOT_IN_FIRST_RELEASE: dict[str, Any] = {
    "evals": {"__all__": {"scores"}},
    "gate": True,
    "judges": True,
    "renamed": True,
}


def difference(one: Manifest, other: Manifest) -> str | None:
    """What keeps two sets of records from counting as one run."""
    if one.origin.commit != other.origin.commit:
        return f"another commit ({one.origin.commit or 'none'}, not {other.origin.commit or 'none'})"
    if (one.name, one.suite_digest, one.private) != (other.name, other.suite_digest, other.private):
        return "another suite (its name, cases, checks, repeats, selection or gate differ)"
    if len({one.imports_digest, other.imports_digest} - {None}) > 1:
        return "another suite (a module that its evals import differs)"
    if not _same_targets(one.targets, other.targets):
        places = [" and ".join(each.location for each in manifest.targets) for manifest in (one, other)]
        within = "its settings differ, or a variable in its headers, body or query does"
        return f"another target ({within if places[0] == places[1] else ', not '.join(places)})"
    return None


def same_baseline(one: BaselineInfo | None, other: BaselineInfo | None) -> bool:
    if one is None or other is None:
        return one is other
    rest = [each.model_dump(exclude=_NOT_IN_FIRST_RELEASE | {"targets": True}) for each in (one, other)]
    return rest[0] == rest[1] and _same_targets(one.targets, other.targets)


def _same_targets(ones: Sequence[TargetInfo], others: Sequence[TargetInfo]) -> bool:
    """The first release did not know the digest of the variables."""
    unknown = {"variables_digest"} if any(each.variables_digest is None for each in (*ones, *others)) else set()
    return [each.model_dump(exclude=unknown) for each in ones] == [each.model_dump(exclude=unknown) for each in others]


def resumable(folder: Path) -> Store | None:
    """The last run that started there, even if refusals have since taken its place; None if there is none."""
    for kept in (folder, *earlier_runs(folder)) if (folder / MANIFEST).exists() else ():
        if read_manifest(kept).evals:
            if kept != folder:
                bring_back(kept, folder)
            return Store.open(folder)
    return None


def resume(store: Store, manifest: Manifest) -> Store:
    """Reopens it. Raises UsageError unless `manifest` is of the same run."""
    earlier = store.manifest
    cause = difference(earlier, manifest)
    if cause is None and earlier.selection != manifest.selection and any(each.unloadable for each in manifest.evals):
        cause = "another selection"  # which the suite's digest cannot tell of cases that are not yet named
    if cause is None and earlier.shard != manifest.shard:
        cause = "another shard"
    if cause is None and manifest.regraded and not earlier.regraded:
        cause = "a run that was not regraded"
    if cause is None and len({each.regraded.started_at for each in (earlier, manifest) if each.regraded}) > 1:
        cause = "another run's answers"
    # A stored baseline is copied in after the manifest is first written, so it may still be absent.
    if cause is None and earlier.baseline and not same_baseline(earlier.baseline, manifest.baseline):
        cause = "a run with another baseline"
    if cause:
        advice = "Run without `--resume`."
        raise UsageError(f"{store.folder}: cannot be resumed, since its records are of {cause}. {advice}")
    # What Foundry is still scoring, another judge scores.
    remote_runs = earlier.remote_runs if earlier.judges in ({}, manifest.judges) else ()
    renewed = {name: getattr(manifest, name) for name in _RENEWED}
    store.reopen(remote_runs=remote_runs, evals=with_known_cases(store, manifest), **renewed)
    return store if earlier.rules_version == manifest.rules_version else Store.open(store.folder)


def with_known_cases(store: Store, manifest: Manifest) -> tuple[PlannedEval, ...]:
    """The cases that another tool named stay in the plan until it names them again, and must then be the same."""
    known = {planned.id: planned for planned in store.manifest.evals if not planned.unloadable}
    evals = tuple(known.get(each.id, each) if each.unloadable else each for each in manifest.evals)
    recorded = {case for case, _ in store.evidence.cases()}
    for planned in (each for each in evals if each.id in known):
        ran = {case: digest for case, digest in known[planned.id].cases.items() if case in recorded}
        if edited := [case for case, digest in ran.items() if planned.cases.get(case) != digest]:
            found = f"cannot be resumed, since case `{edited[0]}` has been edited or removed"
            raise UsageError(f"{store.folder}: {found}. Run without `--resume`.")
    return evals
