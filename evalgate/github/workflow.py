"""What the runner says about the job in which the action runs."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from evalgate.base.errors import UsageError


@dataclass(frozen=True)
class Workflow:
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
            found = f"{error.args[0]} is not set" if isinstance(error, KeyError) else error
            advice = "Elsewhere, use `evalgate run`."
            raise UsageError(f"this is not a step of a GitHub workflow: {found}. {advice}") from None

    @property
    def branch(self) -> str | None:
        return branch_of(self.ref)

    def run_url(self, run_id: int | None = None) -> str:
        return f"{self.server_url}/{self.repository}/actions/runs/{run_id or self.run_id}"

    def artifact_url(self, artifact_id: int) -> str:
        return f"{self.run_url()}/artifacts/{artifact_id}"


def branch_of(ref: str) -> str | None:
    return ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") else None
