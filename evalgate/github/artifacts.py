"""This run's artifacts, through the service that @actions/artifact uses. It takes no permission."""

import base64
import json
import re
import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import IO, Any, Self
from urllib.parse import urljoin

from evalgate.github.blobs import Blobs
from evalgate.github.failures import MOST_TRIES, GitHubError, unanswered, with_retries

_SERVICE = "/twirp/github.actions.results.api.v1.ArtifactService/"
_RUN, _JOB = "workflow_run_backend_id", "workflow_job_run_backend_id"
_NAME_TAKEN = 409


@dataclass(frozen=True)
class Listed:
    id: int
    name: str
    owner: Mapping[str, str]  # the ids of the job that uploaded it


class Artifacts:
    def __init__(self, url: str, token: str, ids: Mapping[str, str], blobs: Blobs, most_days: int | None) -> None:
        self._most_days = most_days  # the repository's retention period
        self._url = url
        self._token = token
        self._ids = ids
        self._blobs = blobs

    @classmethod
    def offered_in(cls, environ: Mapping[str, str], blobs: Blobs) -> Self | None:
        """None where the runner offers no such service, as on GitHub Enterprise Server."""
        try:
            token = environ["ACTIONS_RUNTIME_TOKEN"]
            scopes = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["scp"].split()
            [(_, run, job), *_] = [scope.split(":") for scope in scopes if scope.startswith("Actions.Results:")]
        except (LookupError, TypeError, ValueError):
            return None
        url, days = environ.get("ACTIONS_RESULTS_URL"), environ.get("GITHUB_RETENTION_DAYS", "")
        most_days = int(days) if days.isdecimal() else None
        return cls(urljoin(url, _SERVICE), token, {_RUN: run, _JOB: job}, blobs, most_days) if url else None

    def upload(
        self, stem: str, suffix: str, file: IO[bytes], mime_type: str, *, days: int | None = None, replace: bool = False
    ) -> int:
        """Returns the artifact's id. If its name is taken, it gets another unless it is to `replace` the namesake."""
        kind: dict[str, object] = {"version": 7, "mime_type": mime_type}
        if days:
            expiry = datetime.now(UTC) + timedelta(days=min(days, self._most_days or days))
            kind["expires_at"] = expiry.strftime("%Y-%m-%dT%H:%M:%SZ")
        name, url = self._create(stem, suffix, kind, replace)
        size, digest = self._blobs.upload(url, file, mime_type)
        uploaded = {"name": name, "size": str(size), "hash": f"sha256:{digest}"}
        try:
            return int(self._call("FinalizeArtifact", "artifact_id", **uploaded))
        except GitHubError:
            if found := self.listed(name_filter=name):  # it took effect, and only the reply was lost
                return found[0].id
            raise

    def _create(self, stem: str, suffix: str, kind: Mapping[str, object], replace: bool) -> tuple[str, str]:
        name = stem + suffix
        for _ in range(MOST_TRIES):
            try:
                return name, self._call("CreateArtifact", "signed_upload_url", name=name, **kind)
            except GitHubError as error:
                if error.status != _NAME_TAKEN:
                    raise
            if replace:
                self._delete(name)
            else:
                name = f"{stem}~{secrets.token_hex(3)}{suffix}"
        raise GitHubError(f"the artifact name `{name}` is taken", status=_NAME_TAKEN)

    def _delete(self, name: str) -> None:
        # One that is not listed is our own, from a creation whose reply was lost.
        for owner in [each.owner for each in self.listed(name_filter=name)] or [self._ids]:
            with suppress(GitHubError):
                self._call("DeleteArtifact", "artifact_id", name=name, **owner)

    def listed(self, **only: str) -> list[Listed]:
        """Those of every job and attempt of this run."""
        found = self._call("ListArtifacts", "artifacts", **only)
        return [Listed(int(each["database_id"]), each["name"], {_RUN: each[_RUN], _JOB: each[_JOB]}) for each in found]

    def download(self, artifact: Listed, file: IO[bytes]) -> None:
        fields = {"name": artifact.name, **artifact.owner}
        with_retries(lambda: self._blobs.download(self._send("GetSignedArtifactURL", "signed_url", fields), file))

    def _call(self, method: str, wanted: str, /, **fields: object) -> Any:
        return with_retries(partial(self._send, method, wanted, fields))

    def _send(self, method: str, wanted: str, fields: Mapping[str, object]) -> Any:
        options = {"json": {**self._ids, **fields}, "headers": {"Authorization": f"Bearer {self._token}"}}
        with self._blobs.open(method, "POST", self._url + method, **options) as response:
            try:
                reply = dict(json.loads(response.read(), object_hook=_in_snake_case))
            except (TypeError, ValueError) as error:
                raise unanswered(method, error) from None
        if wanted == "artifacts":  # an empty list may be left out
            return reply.get(wanted, [])
        if not reply.get("ok", wanted == "signed_url") or not reply.get(wanted):
            raise GitHubError(f"GitHub did not accept `{method}`")
        return reply[wanted]


def _in_snake_case(reply: dict[str, Any]) -> dict[str, Any]:
    """Protocol buffers' JSON may spell a name either way."""
    return {re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", key): value for key, value in reply.items()}
