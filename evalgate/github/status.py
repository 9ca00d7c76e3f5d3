"""The commit status that users require."""

import re
from urllib.parse import quote

from evalgate.base.records import Verdict
from evalgate.base.text import clip
from evalgate.github.api import Api
from evalgate.github.failures import GitHubError
from evalgate.github.payloads import Status
from evalgate.github.repository import Repository
from evalgate.github.workflow import RunMarker

STATES: dict[Verdict, str] = {"passed": "success", "failed": "failure", "invalid": "error", "inconclusive": "error"}
_RUN = re.compile(r"/actions/runs/([0-9]{1,20})")
_REFUSED_BY_GITHUB = re.compile("[\ud800-\udfff\U00010000-\U0010ffff]")


def _fit(text: str, length: int) -> str:
    """One line that GitHub accepts."""
    line = " ".join(text.split())
    return clip(_REFUSED_BY_GITHUB.sub("\ufffd", line), length)


def _marker_of(status: Status) -> RunMarker | None:
    """A status has no hidden part, so its link says which run set it."""
    url = status.target_url or ""
    if marker := RunMarker.found_in(url):
        return marker
    if run := _RUN.search(url):
        return RunMarker.at(int(run[1]), 1, status.created_at)
    return None


class CommitStatus:
    def __init__(self, api: Api, commit: str, title: str, marker: RunMarker) -> None:
        self._api = api
        self._commit = commit
        self._context = _fit(title, 255)
        self._marker = marker

    def is_superseded(self) -> bool:
        """Whether a newer run has set the status."""
        status = self._current()
        if status is None:
            return False
        marker = _marker_of(status)
        return marker is not None and marker.is_newer_than(self._marker)

    def was_settled_by(self, run_id: int) -> bool:
        status = self._current()
        if status is None or status.state == "pending":
            return False
        marker = _marker_of(status)
        return marker is not None and marker.run_id == run_id

    def _current(self) -> Status | None:
        try:
            statuses = Repository(self._api).statuses(self._commit)
        except GitHubError:
            return None  # a status that cannot be read is written all the same: one left pending would be worse
        for status in statuses:
            if status.context.casefold() == self._context.casefold():
                return status
        return None

    def set(self, state: str, description: str, url: str) -> None:
        body = {
            "state": state,
            "context": self._context,
            "description": _fit(description.replace("`", ""), 140),
            "target_url": self._with_marker(url),
        }
        self._api.write("POST", f"statuses/{quote(self._commit)}", "statuses: write", body)

    def _with_marker(self, url: str) -> str:
        """A link into this run's first attempt needs no marker."""
        run = _RUN.search(url)
        if run and int(run[1]) == self._marker.run_id and self._marker.attempt == 1:
            return url
        return f"{url}#{self._marker}"
