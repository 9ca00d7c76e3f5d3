"""`command: merge`: fetches the records of a matrix's shards and decides once."""

from functools import partial
from pathlib import Path

from evalgate.action.evaluate import environment_of, was_aimed_by_hand
from evalgate.action.step import Step
from evalgate.base.errors import Inconclusive, UsageError
from evalgate.base.manifest import Manifest
from evalgate.github.archives import Names, ShardUpload, unpack_records
from evalgate.github.artifacts import Artifacts, ListedArtifact
from evalgate.run.storage import merged_store
from evalgate.store.folder import MANIFEST, Store


def merge_shards(step: Step) -> Store:
    subject = step.find_subject()
    environment_of(step, subject)  # an event that the shards ignored is ignored here too
    if not was_aimed_by_hand(step, subject):
        step.open_feedback(subject)
    step.inputs.require_valid()
    folders = _shard_folders(step)

    manifests = [Store.open(folder).manifest for folder in folders]
    if all(manifest.presentation.origin.commit != subject.commit for manifest in manifests):
        step.feedback = None  # only a run of the commit itself may set its status
        raise _wrong_commit(manifests[0], subject.commit)
    step.is_baseline_run = any(manifest.plan.is_baseline_run for manifest in manifests)
    step.regraded = next((manifest.plan.regraded for manifest in manifests if manifest.plan.regraded), None)
    store = merged_store(folders, step.settings.options.out_path)
    store.update_presentation(origin=step.settings.origin)
    step.private = store.manifest.plan.private
    return store


def _shard_folders(step: Step) -> list[Path]:
    """Raises Inconclusive if there is none."""
    if step.artifacts:
        folders = _download_shards(step, step.artifacts)
        advice = "Run the shards again, and give this step their `name` and the job `needs:` on them"
    else:
        out = step.settings.options.out_path
        folders = [manifest.parent for manifest in out.glob(f"*/{MANIFEST}")]
        advice = f"This server has no artifact service, so download each shard's output folder into {out} first"
    if not folders:
        raise Inconclusive("every shard is missing: no shard's records arrived", advice)
    return folders


def _download_shards(step: Step, artifacts: Artifacts) -> list[Path]:
    folders = []
    for artifact in _newest_attempts(step.names, artifacts.listed()):
        download = partial(artifacts.download, artifact)
        folders.append(unpack_records(artifact.name, download, step.scratch / artifact.name))
    return folders


def _newest_attempts(names: Names, listed: list[ListedArtifact]) -> list[ListedArtifact]:
    """Each shard's newest attempt. Where that is there twice, both are kept, for the merge to refuse."""
    uploads = _shard_uploads(names, listed, any_selection=False)
    if not uploads and not names.selection.label:  # the shards' `tag` and `filter` need not be repeated on this step
        uploads = _shard_uploads(names, listed, any_selection=True)
    newest: dict[str, int] = {}
    for upload, _ in uploads:
        newest[upload.shard] = max(upload.attempt, newest.get(upload.shard, 0))
    return [artifact for upload, artifact in uploads if upload.attempt == newest[upload.shard]]


def _shard_uploads(
    names: Names, listed: list[ListedArtifact], *, any_selection: bool
) -> list[tuple[ShardUpload, ListedArtifact]]:
    uploads = []
    for artifact in listed:
        if upload := names.parse_shard(artifact.name, any_selection=any_selection):
            uploads.append((upload, artifact))
    return uploads


def _wrong_commit(shard: Manifest, commit: str) -> UsageError:
    stop = shard.execution.stop
    if stop and stop.verdict == "invalid":
        return UsageError(stop.message)
    evaluated = shard.presentation.origin.commit or "unknown"
    cause = f"the shards evaluated commit {evaluated[:7]}, but this step is about {commit[:7]}, so the status stays"
    return UsageError(cause, "Give it the same `pr-number` as the shards, and run them again")
