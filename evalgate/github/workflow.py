"""The workflow run that the action is part of, and its order among other runs."""

import json
import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from evalgate.base.errors import UsageError
from evalgate.base.frozen import frozen


@frozen
class Workflow:
    """What the runner's environment says of this run."""

    api_url: str
    server_url: str
    repository: str  # owner/name
    event: str
    payload: Mapping[str, Any]
    sha: str
    ref: str
    run_id: int
    attempt: int
    job: str
    workspace: Path

    @classmethod
    def read(cls, environ: Mapping[str, str]) -> Self:
        try:
            return cls(
                api_url=environ["GITHUB_API_URL"].rstrip("/"),
                server_url=environ["GITHUB_SERVER_URL"].rstrip("/"),
                repository=environ["GITHUB_REPOSITORY"],
                event=environ["GITHUB_EVENT_NAME"],
                payload=json.loads(Path(environ["GITHUB_EVENT_PATH"]).read_bytes()),
                sha=environ["GITHUB_SHA"],
                ref=environ.get("GITHUB_REF", ""),
                run_id=int(environ["GITHUB_RUN_ID"]),
                attempt=int(environ.get("GITHUB_RUN_ATTEMPT") or 1),
                job=environ.get("GITHUB_JOB", ""),
                workspace=Path(environ.get("GITHUB_WORKSPACE", "")).absolute(),
            )
        except (KeyError, OSError, ValueError) as error:
            reason = str(error)
            if isinstance(error, KeyError):
                reason = f"{error.args[0]} is not set"
            cause = f"this is not a step of a GitHub workflow: {reason}"
            raise UsageError(cause, "Elsewhere, use `evalgate run`") from None

    @property
    def branch(self) -> str | None:
        return branch_of(self.ref)

    def run_url(self, run_id: int | None = None) -> str:
        return f"{self.server_url}/{self.repository}/actions/runs/{run_id or self.run_id}"

    def artifact_url(self, artifact_id: int) -> str:
        return f"{self.run_url()}/artifacts/{artifact_id}"


@frozen
class RunMarker:
    """Stands in a comment or a status to say which run wrote it, so that an older run does not overwrite it."""

    run_id: int
    attempt: int
    started_ms: int

    @classmethod
    def at(cls, run_id: int, attempt: int, started: datetime) -> Self:
        return cls(run_id, attempt, int(started.timestamp() * 1000))

    @classmethod
    def found_in(cls, text: str) -> Self | None:
        match = re.search(r"\brun=([0-9]{1,20})\.([0-9]{1,9})\.([0-9]{1,20})", text)
        if not match:
            return None
        return cls(int(match[1]), int(match[2]), int(match[3]))

    def __str__(self) -> str:
        return f"run={self.run_id}.{self.attempt}.{self.started_ms}"

    def is_newer_than(self, other: "RunMarker") -> bool:
        # "Re-run jobs" keeps a run's old id, so there only the clock can tell.
        if self.run_id != other.run_id and max(self.attempt, other.attempt) > 1:
            return self.started_ms > other.started_ms
        return (self.run_id, self.attempt) > (other.run_id, other.attempt)


def branch_of(ref: str) -> str | None:
    """None for a ref that is no branch, such as a tag."""
    if not ref.startswith("refs/heads/"):
        return None
    return ref.removeprefix("refs/heads/")
