"""The commit status that users require."""

import re
from contextlib import suppress
from urllib.parse import quote

from evalgate.base.records import Verdict
from evalgate.base.text import clip
from evalgate.github.api import Api
from evalgate.github.failures import GitHubError
from evalgate.github.payloads import Status
from evalgate.github.repository import Repository
from evalgate.github.run_marker import RunMarker

STATES: dict[Verdict, str] = {"passed": "success", "failed": "failure", "invalid": "error", "inconclusive": "error"}
_RUN = re.compile(r"/actions/runs/([0-9]{1,20})")
_REFUSED_BY_GITHUB = re.compile("[\ud800-\udfff\U00010000-\U0010ffff]")


def _fitted(text: str, length: int) -> str:
    return clip(_REFUSED_BY_GITHUB.sub("\ufffd", " ".join(text.split())), length)


def _marker_of(status: Status) -> RunMarker | None:
    """A status has no hidden part, so its link says which run set it."""
    url = status.target_url or ""
    run = _RUN.search(url)
    return RunMarker.found_in(url) or (RunMarker.at(int(run[1]), 1, status.created_at) if run else None)


class CommitStatus:
    def __init__(self, api: Api, commit: str, title: str, marker: RunMarker) -> None:
        self._api = api
        self._commit = commit
        self._context = _fitted(title, 255)
        self._marker = marker

    def is_superseded(self) -> bool:
        theirs = (status := self._current()) and _marker_of(status)
        return bool(theirs and theirs.is_newer_than(self._marker))

    def was_settled_by(self, run_id: int) -> bool:
        theirs = (status := self._current()) and status.state != "pending" and _marker_of(status)
        return bool(theirs and theirs.run_id == run_id)

    def _current(self) -> Status | None:
        # A status that cannot be read is written all the same: one left pending would be worse.
        with suppress(GitHubError):
            statuses = Repository(self._api).statuses(self._commit)
            return next((each for each in statuses if each.context.casefold() == self._context.casefold()), None)
        return None

    def set(self, state: str, description: str, url: str) -> None:
        run = _RUN.search(url)
        tells_run = run and int(run[1]) == self._marker.run_id and self._marker.attempt == 1
        body = {
            "state": state,
            "context": self._context,
            "description": _fitted(description.replace("`", ""), 140),
            "target_url": url if tells_run else f"{url}#{self._marker}",
        }
        self._api.write("POST", f"statuses/{quote(self._commit)}", "statuses: write", body)
