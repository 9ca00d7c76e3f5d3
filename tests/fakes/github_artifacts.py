"""GitHub's artifact service (Twirp) and the blob store behind it, each on an origin of its own."""

import base64
import hashlib
import io
import itertools
import json
import re
import zipfile
from dataclasses import dataclass, field
from datetime import UTC, datetime
from xml.etree import ElementTree

from tests.fakes.server import Response

SERVICE = "/twirp/github.actions.results.api.v1.ArtifactService/"
MOST_BLOCK_BYTES = 8 * 1024 * 1024


def timestamp():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def unsigned_jwt(claims):
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims, "signature"))
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@dataclass
class Artifact:
    id: int
    name: str
    run_id: int
    job: str = "job"
    mime_type: str = "application/zip"
    content: bytes | None = None
    served_as: str | None = None
    finalized: bool = False
    expired: bool = False
    created_at: str = field(default_factory=timestamp)
    expires_at: str | None = None
    blocks: dict = field(default_factory=dict)

    @property
    def signature(self):
        return hashlib.sha256(f"blob {self.id}".encode()).hexdigest()[:24] + "/+="

    @property
    def files(self):
        with zipfile.ZipFile(io.BytesIO(self.content)) as archive:
            return {name: archive.read(name) for name in archive.namelist()}


def _error(status, code, message):
    return Response({"code": code, "msg": message}, status)


class ArtifactService:
    def __init__(self):
        self.all = []
        self.blob_url = None
        self.full = False  # the storage quota
        self._jobs = {}  # runtime token -> run id and job id
        self._ids = itertools.count(500)

    def runtime_token(self, run_id):
        job = f"job-{next(self._ids)}"
        token = unsigned_jwt({"scp": f"Actions.GenericRead:0 Actions.Results:backend-{run_id}:{job}"})
        self._jobs[token] = (run_id, job)
        return token

    def job_of(self, request):
        return self._jobs.get(request.headers.get("Authorization", "").removeprefix("Bearer "))

    def add(self, name, run_id, content, **fields):
        self.all.append(Artifact(next(self._ids), name, run_id, content=content, **{"finalized": True} | fields))
        return self.all[-1]

    def signed_url(self, artifact):
        signature = artifact.signature.replace("/+=", "%2F%2B%3D")
        # On loopback, Azure's clients read a path as account, container and blob.
        return f"{self.blob_url}/blobs/results/{artifact.id}?sv=2025-01-05&sig={signature}"

    def answer(self, request):
        if (caller := self.job_of(request)) is None:
            return _error(401, "unauthenticated", "the token is not valid")
        method = getattr(self, f"_{request.path.removeprefix(SERVICE)}", None)
        if not method or request.method != "POST" or request.headers.get("Content-Type") != "application/json":
            return _error(404, "bad_route", f"no handler for {request.path}")
        body = request.json
        if body.get("workflow_run_backend_id") != f"backend-{caller[0]}" or not body.get("workflow_job_run_backend_id"):
            return _error(403, "permission_denied", "the ids are not those of the token")
        return method(body, *caller)

    def _named(self, body, run_id):
        key = (run_id, body["workflow_job_run_backend_id"], body.get("name"))
        return next((each for each in self.all if (each.run_id, each.job, each.name) == key), None)

    def _CreateArtifact(self, body, run_id, job):
        name = body.get("name")
        if not name or re.search(r'[":<>|*?\\/\r\n]', name):
            return _error(400, "invalid_argument", "the artifact name is not valid")
        if body.get("version") != 7 or not isinstance(body.get("mime_type"), str):
            return _error(400, "malformed", "the json request could not be decoded")
        if self.full:
            return _error(403, "permission_denied", "insufficient usage to create artifact")
        if any((each.run_id, each.name) == (run_id, name) for each in self.all):
            return _error(409, "already_exists", "an artifact with this name already exists on the workflow run")
        self.all.append(
            Artifact(next(self._ids), name, run_id, job, body["mime_type"], expires_at=body.get("expires_at"))
        )
        return Response({"ok": True, "signed_upload_url": self.signed_url(self.all[-1])})

    def _FinalizeArtifact(self, body, run_id, _):
        artifact = self._named(body, run_id)
        if artifact is None or artifact.content is None or artifact.finalized:
            return _error(404, "not_found", "artifact not found")
        described = (str(len(artifact.content)), f"sha256:{hashlib.sha256(artifact.content).hexdigest()}")
        if (body.get("size"), body.get("hash")) != described:
            return Response({"ok": False})
        artifact.finalized = True
        return Response({"ok": True, "artifact_id": str(artifact.id)})

    def _ListArtifacts(self, body, run_id, _):
        listed = [
            {
                "workflow_run_backend_id": f"backend-{run_id}",
                "workflow_job_run_backend_id": each.job,
                "database_id": str(each.id),
                "name": each.name,
                "size": str(len(each.content)),
                "created_at": each.created_at,
            }
            for each in self.all
            if each.finalized and each.run_id == run_id
            if body.get("name_filter", each.name) == each.name and body.get("id_filter", str(each.id)) == str(each.id)
        ]
        return Response({"artifacts": listed})

    def _DeleteArtifact(self, body, run_id, _):
        if (artifact := self._named(body, run_id)) is None:
            return _error(404, "not_found", "artifact not found")
        self.all.remove(artifact)
        return Response({"ok": True, "artifact_id": str(artifact.id)})

    def _GetSignedArtifactURL(self, body, run_id, _):
        artifact = self._named(body, run_id)
        if artifact is None or not artifact.finalized:
            return _error(404, "not_found", "artifact not found")
        return Response({"signed_url": self.signed_url(artifact)})

    def answer_blob(self, request):
        artifact = next((each for each in self.all if request.path == f"/blobs/results/{each.id}"), None)
        if artifact is None or request.query.get("sig") != artifact.signature or "Authorization" in request.headers:
            return Response("<Error><Code>AuthenticationFailed</Code></Error>", 403)
        if request.method == "GET":
            return Response(artifact.content, headers={"Content-Type": artifact.served_as or artifact.mime_type})
        if "x-ms-version" not in request.headers or len(request.body) > MOST_BLOCK_BYTES:
            return Response("<Error><Code>InvalidHeaderValue</Code></Error>", 400)
        if request.query.get("comp") == "block":
            base64.b64decode(request.query["blockid"], validate=True)
            artifact.blocks[request.query["blockid"]] = request.body
        elif request.query.get("comp") == "blocklist":
            artifact.content = b"".join(artifact.blocks[each.text] for each in ElementTree.fromstring(request.body))
            artifact.served_as = request.headers.get("x-ms-blob-content-type", "application/octet-stream")
        else:
            return Response("<Error><Code>InvalidQueryParameterValue</Code></Error>", 400)
        return Response(status=201)
