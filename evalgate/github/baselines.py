"""Finds the stored baseline nearest a commit's merge base. Any run can upload any name, so each is checked."""

from functools import cached_property, partial
from itertools import islice
from pathlib import Path

from evalgate.base.console import Console
from evalgate.base.errors import UsageError
from evalgate.baseline.stored import why_no_baseline
from evalgate.github.api import Api
from evalgate.github.archives import Names, download_from_other_run, unpack_records
from evalgate.github.blobs import Blobs
from evalgate.github.failures import GitHubError
from evalgate.github.payloads import Artifact, ArtifactSource
from evalgate.github.repository import Repository
from evalgate.github.subject import Subject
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

    def nearest(self, subject: Subject, folder: Path, commit: str | None = None) -> Store | None:
        """Downloads the nearest usable baseline to a folder under `folder`. One of `commit` comes first."""
        ranked = sorted(self._ranked(subject), key=lambda candidate: candidate[1].head_sha != commit)
        return self._first_usable(ranked, folder)

    def later_than(self, stored: Store, subject: Subject, folder: Path) -> Store | None:
        """The base branch's newest baseline, if it is of another commit and was recorded after this one."""
        later = []
        for artifact, run in sorted(self._candidates, key=_age):
            if run.head_sha == stored.manifest.presentation.origin.commit:
                break
            if run.head_branch == subject.base_branch:
                later.append((artifact, run))
        return self._first_usable(later, folder / "later")

    def _first_usable(self, candidates: list[tuple[Artifact, ArtifactSource]], folder: Path) -> Store | None:
        for artifact, run in candidates[:MOST_TRIED]:
            try:
                if store := self._fetch(artifact, run, folder / str(artifact.id)):
                    return store
            except GitHubError as error:
                if error.status not in _GONE:
                    raise
            except UsageError as error:
                self._console.warn(f"the baseline of run {run.id} is passed over: {error}")
        return None

    def _ranked(self, subject: Subject) -> list[tuple[Artifact, ArtifactSource]]:
        """First those of the merge base and its ancestors, and then the base branch's others by distance in time."""
        candidates = self._candidates
        if not candidates:
            return []
        merge_base = self._repository.merge_base(subject.base_branch, subject.commit)
        history = []
        if merge_base:
            history = self._repository.history(merge_base.sha, MOST_ANCESTORS)
        steps_back = {commit: steps for steps, commit in enumerate(history)}

        def distance(artifact: Artifact, run: ArtifactSource) -> tuple[float, ...]:
            newest_first = _age((artifact, run))
            if run.head_sha in steps_back:
                return 0, steps_back[run.head_sha], *newest_first
            seconds = 0.0
            if merge_base:
                seconds = abs((artifact.created_at - merge_base.date).total_seconds())
            return 1, seconds, *newest_first

        of_base_branch = [
            (artifact, run)
            for artifact, run in candidates
            if run.head_sha in steps_back or run.head_branch == subject.base_branch
        ]
        return sorted(of_base_branch, key=lambda pair: distance(*pair))

    @cached_property
    def _candidates(self) -> list[tuple[Artifact, ArtifactSource]]:
        """The artifacts with the baseline's name that come from this repository's own branches."""
        name = self._names.baseline
        listed = self._api.paged(Artifact, "actions/artifacts", _NEEDS, "artifacts", name=name)
        candidates = []
        for artifact in islice(listed, MOST_LISTED):
            run = artifact.workflow_run
            if artifact.name != name or artifact.expired or run is None:
                continue
            if run.head_repository_id == run.repository_id:  # a fork's branch can be called `main` too
                candidates.append((artifact, run))
        return candidates

    def _fetch(self, artifact: Artifact, run: ArtifactSource, folder: Path) -> Store | None:
        """None if the artifact turns out to be no baseline of this suite."""
        event = self._api.field(f"actions/runs/{run.id}", "event", _NEEDS)
        # Such a run counts as the default branch's even while it evaluates a pull request.
        if event.startswith(_EVENTS_OF_PULL_REQUESTS):
            return None

        download = partial(download_from_other_run, self._api, self._blobs, artifact.id)
        store = Store.open(unpack_records(artifact.name, download, folder))
        presentation = store.manifest.presentation
        if not store.manifest.plan.is_baseline_run or presentation.name != self._names.name:
            return None
        if presentation.origin.pull_request or why_no_baseline(store) is not None:
            return None
        return store


def _age(candidate: tuple[Artifact, ArtifactSource]) -> tuple[float, int]:
    """A key that sorts the newest first. Ids alone are not in order of time."""
    artifact, _ = candidate
    return -artifact.created_at.timestamp(), -artifact.id
