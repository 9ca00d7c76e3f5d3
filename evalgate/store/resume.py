"""Takes up the records of a run that was cut short, if they are of this very run."""

from pathlib import Path

from evalgate.base.errors import UsageError
from evalgate.base.records import Manifest
from evalgate.store.folder import MANIFEST, Store


def difference(one: Manifest, other: Manifest) -> str | None:
    """What keeps two sets of records from counting as one run."""
    if one.origin.commit != other.origin.commit:
        return f"another commit ({one.origin.commit or 'none'}, not {other.origin.commit or 'none'})"
    if (one.name, one.suite_digest, one.private) != (other.name, other.suite_digest, other.private):
        return "another suite (its name, cases, checks, repeats, selection or gate differ)"
    if one.targets != other.targets:
        places = [" and ".join(each.location for each in manifest.targets) for manifest in (one, other)]
        return f"another target ({'its settings differ' if places[0] == places[1] else ', not '.join(places)})"
    return None


def resumable(folder: Path) -> Store | None:
    """The earlier run's store, or None if no run has started there."""
    store = Store.open(folder) if (folder / MANIFEST).exists() else None
    return store if store and store.manifest.evals else None


def resume(store: Store, manifest: Manifest) -> Store:
    """Reopens it. Raises UsageError unless `manifest` is of the same run."""
    earlier = store.manifest
    cause = difference(earlier, manifest)
    if cause is None and earlier.shard != manifest.shard:
        cause = "another shard"
    if cause is None and manifest.regraded and not earlier.regraded:
        cause = "a run that was not regraded"
    # A stored baseline is copied in after the manifest is first written, so it may still be absent.
    if cause is None and earlier.baseline and earlier.baseline != manifest.baseline:
        cause = "a run with another baseline"
    if cause:
        advice = "Run without `--resume`."
        raise UsageError(f"{store.folder}: cannot be resumed, since its records are of {cause}. {advice}")
    store.reopen(**{name: getattr(manifest, name) for name in ("origin", "baseline", "notes", "comment_template")})
    return store
