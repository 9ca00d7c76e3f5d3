"""This run's artifacts, through the service that @actions/artifact uses. It takes no permission."""

import base64
import json
import re
import secrets
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import IO, Any, Self
from urllib.parse import urljoin

from evalgate.base.frozen import frozen
from evalgate.github.blobs import Blobs
from evalgate.github.failures import GitHubError, unanswered, with_retries

_SERVICE = "/twirp/github.actions.results.api.v1.ArtifactService/"
_RUN = "workflow_run_backend_id"
_JOB = "workflow_job_run_backend_id"
_NAME_TAKEN = 409
_MOST_CLASHES = 5


@frozen
class ListedArtifact:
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
            ids = _ids_in(token)
        except (LookupError, TypeError, ValueError):
            return None
        url = environ.get("ACTIONS_RESULTS_URL")
        if not url:
            return None
        days = environ.get("GITHUB_RETENTION_DAYS", "")
        most_days = int(days) if days.isdecimal() else None
        return cls(urljoin(url, _SERVICE), token, ids, blobs, most_days)

    def upload(
        self, stem: str, suffix: str, file: IO[bytes], mime_type: str, *, days: int | None = None, replace: bool = False
    ) -> int:
        """Returns the artifact's id. If its name is taken, it gets another unless it is to `replace` the namesake."""
        fields: dict[str, object] = {"version": 7, "mime_type": mime_type}
        if days:
            expiry = datetime.now(UTC) + timedelta(days=min(days, self._most_days or days))
            fields["expires_at"] = expiry.strftime("%Y-%m-%dT%H:%M:%SZ")
        name, url = self._create(stem, suffix, fields, replace)
        size, digest = self._blobs.upload(url, file, mime_type)
        uploaded = {"name": name, "size": str(size), "hash": f"sha256:{digest}"}
        try:
            return int(self._call("FinalizeArtifact", "artifact_id", **uploaded))
        except GitHubError:
            if finalized := self.listed(name_filter=name):  # it took effect, and only the reply was lost
                return finalized[0].id
            raise

    def _create(self, stem: str, suffix: str, fields: Mapping[str, object], replace: bool) -> tuple[str, str]:
        """Returns the name that the artifact got, and the signed URL for its bytes."""
        name = stem + suffix
        for _ in range(_MOST_CLASHES):
            try:
                return name, self._call("CreateArtifact", "signed_upload_url", name=name, **fields)
            except GitHubError as error:
                if error.status != _NAME_TAKEN:
                    raise
            if replace:
                self._delete(name)
            else:
                name = f"{stem}~{secrets.token_hex(3)}{suffix}"
        raise GitHubError(f"the artifact name `{name}` is taken", status=_NAME_TAKEN)

    def _delete(self, name: str) -> None:
        owners = [artifact.owner for artifact in self.listed(name_filter=name)]
        if not owners:  # one that is not listed is our own, from a creation whose reply was lost
            owners = [self._ids]
        for owner in owners:
            with suppress(GitHubError):
                self._call("DeleteArtifact", "artifact_id", name=name, **owner)

    def listed(self, **filters: str) -> list[ListedArtifact]:
        """The artifacts of every job and attempt of this run."""
        artifacts = []
        for item in self._call("ListArtifacts", "artifacts", **filters):
            owner = {_RUN: item[_RUN], _JOB: item[_JOB]}
            artifacts.append(ListedArtifact(int(item["database_id"]), item["name"], owner))
        return artifacts

    def download(self, artifact: ListedArtifact, file: IO[bytes]) -> None:
        def sign_and_download() -> None:
            url = self._send("GetSignedArtifactURL", "signed_url", {"name": artifact.name, **artifact.owner})
            self._blobs.download(url, file)

        with_retries(sign_and_download)

    def _call(self, method: str, wanted: str, /, **fields: object) -> Any:
        return with_retries(partial(self._send, method, wanted, fields))

    def _send(self, method: str, wanted: str, fields: Mapping[str, object]) -> Any:
        """Makes one attempt. Returns the reply's field `wanted`."""
        options = {"json": {**self._ids, **fields}, "headers": {"Authorization": f"Bearer {self._token}"}}
        with self._blobs.open(method, "POST", self._url + method, **options) as response:
            try:
                reply = dict(json.loads(response.read(), object_hook=_in_snake_case))
            except (TypeError, ValueError) as error:
                raise unanswered(method, error) from None
        if wanted == "artifacts":  # an empty list may be left out
            return reply.get(wanted, [])
        is_ok = reply.get("ok", wanted == "signed_url")  # only that reply has no `ok`
        if not is_ok or not reply.get(wanted):
            raise GitHubError(f"GitHub did not accept `{method}`")
        return reply[wanted]


def _ids_in(token: str) -> dict[str, str]:
    """The service's ids of this run and job, from a scope of the runtime token, which is a JWT."""
    claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    scopes = [scope for scope in claims["scp"].split() if scope.startswith("Actions.Results:")]
    _, run, job = scopes[0].split(":")
    return {_RUN: run, _JOB: job}


def _in_snake_case(reply: dict[str, Any]) -> dict[str, Any]:
    """Protocol buffers' JSON may spell a name either way."""
    return {re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", key): value for key, value in reply.items()}
