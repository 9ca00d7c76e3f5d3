"""Finds the stored baseline nearest a commit's merge base. Any run can upload any name, so each is checked."""

from functools import partial
from itertools import islice
from pathlib import Path

from evalgate.base.console import Console
from evalgate.base.errors import UsageError
from evalgate.github.api import Api
from evalgate.github.archives import Names, download_from_other_run, unpack_records
from evalgate.github.blobs import Blobs
from evalgate.github.failures import GitHubError
from evalgate.github.payloads import Artifact, ArtifactSource
from evalgate.github.repository import Repository
from evalgate.github.subject import Subject
from evalgate.store.baseline import why_no_baseline
from evalgate.store.folder import Store

MOST_LISTED = 1000
MOST_ANCESTORS = 200
MOST_TRIED = 10
_NEEDS = "actions: read"
_GONE = (404, 410)
_EVENTS_OF_PULL_REQUESTS = ("pull_request", "merge_group", "issue_comment")


class Baselines:
    def __init__(self, api: Api, blobs: Blobs, console: Console, names: Names) -> None:
        self._api = api
        self._blobs = blobs
        self._console = console
        self._names = names
        self._repository = Repository(api)

    def nearest(self, subject: Subject, folder: Path) -> Store | None:
        """Downloads it to a folder under `folder`."""
        for artifact, run in self._ranked(subject)[:MOST_TRIED]:
            try:
                if store := self._fetched(artifact, run, folder / str(artifact.id)):
                    return store
            except GitHubError as error:
                if error.status not in _GONE:
                    raise
            except UsageError as error:
                self._console.warn(f"the baseline of run {run.id} is passed over: {error}")
        return None

    def _ranked(self, subject: Subject) -> list[tuple[Artifact, ArtifactSource]]:
        """First those of the merge base and its ancestors, and then the base branch's others by distance in time."""
        name = self._names.baseline
        listed = islice(self._api.each(Artifact, "actions/artifacts", _NEEDS, "artifacts", name=name), MOST_LISTED)
        own = [
            (artifact, run)
            for artifact in listed
            if artifact.name == name and not artifact.expired and (run := artifact.workflow_run)
            if run.head_repository_id == run.repository_id  # a fork's branch can be called `main` too
        ]
        if not own:
            return []
        merge_base = self._repository.merge_base(subject.base_branch, subject.commit)
        history = self._repository.history(merge_base.sha, MOST_ANCESTORS) if merge_base else []
        steps_back = {commit: steps for steps, commit in enumerate(history)}

        def distance(artifact: Artifact, run: ArtifactSource) -> tuple[float, ...]:
            newest_first = -artifact.created_at.timestamp(), -artifact.id  # ids alone are not in order of time
            if run.head_sha in steps_back:
                return 0, steps_back[run.head_sha], *newest_first
            seconds = abs((artifact.created_at - merge_base.date).total_seconds()) if merge_base else 0
            return 1, seconds, *newest_first

        of_base = [pair for pair in own if pair[1].head_sha in steps_back or pair[1].head_branch == subject.base_branch]
        return sorted(of_base, key=lambda pair: distance(*pair))

    def _fetched(self, artifact: Artifact, run: ArtifactSource, folder: Path) -> Store | None:
        # Such a run counts as the default branch's even while it evaluates a pull request.
        if self._api.field(f"actions/runs/{run.id}", "event", _NEEDS).startswith(_EVENTS_OF_PULL_REQUESTS):
            return None
        download = partial(download_from_other_run, self._api, self._blobs, artifact.id)
        store = Store.open(unpack_records(artifact.name, download, folder))
        manifest = store.manifest
        recorded = manifest.records_baseline and manifest.name == self._names.name and not manifest.origin.pull_request
        return store if recorded and why_no_baseline(store) is None else None
