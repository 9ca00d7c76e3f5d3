"""GitHub's own artifact client against our fake of the service, and against what evalgate uploads."""

import hashlib
import json
import random
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.fakes.github import TOKEN, GitHub
from tests.fakes.github_artifacts import MOST_BLOCK_BYTES, SERVICE
from tests.fakes.runner import Runner
from tests.interop.parts import installed

CONFIG = {"target": {}, "evals": [{"id": "echo", "send": "héllo", "assert": [{"contains": "héllo"}]}]}


class Client:
    """@actions/artifact, in a job of its own."""

    def __init__(self, runner, run_id=None):
        self._workspace = runner.workspace
        # The client refuses a server of any other name, and never calls this one.
        self._env = runner.step(run_id=run_id, env={"GITHUB_SERVER_URL": "http://gh.localhost"}).env
        self.run_id = int(self._env["GITHUB_RUN_ID"])

    def attempt(self, method, *arguments):
        library = installed("artifact-client/node_modules/@actions/artifact/lib/artifact.js")
        command = ["node", Path(__file__).with_name("artifact_client.mjs"), library, method]
        given = json.dumps(arguments, default=str)
        return subprocess.run([*command, given], env=self._env, capture_output=True, text=True, timeout=120)

    def call(self, method, *arguments):
        done = self.attempt(method, *arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    def upload(self, name, paths, **options):
        return self.call("uploadArtifact", name, paths, self._workspace, options)

    def listed(self, **options):
        return {each["name"]: each["id"] for each in self.call("listArtifacts", options)["artifacts"]}

    def download(self, identity, **options):
        with tempfile.TemporaryDirectory() as folder:
            assert not self.call("downloadArtifact", identity, {"path": folder, **options})["digestMismatch"]
            files = filter(Path.is_file, Path(folder).rglob("*"))
            return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture
def runner(closing, project):
    project.config(CONFIG)
    return Runner(closing(GitHub()), project.folder)


def from_run(run_id):
    """Makes the client use the REST API, as it must for another run's artifacts."""
    return {"token": TOKEN, "workflowRunId": run_id, "repositoryOwner": "acme", "repositoryName": "shop"}


def test_a_zipped_upload_of_several_blocks_comes_back_whole(runner, project):
    files = {"notes.txt": "héllo".encode(), "deep/noise.bin": random.Random(0).randbytes(MOST_BLOCK_BYTES + 1)}
    client = Client(runner)

    uploaded = client.upload("bundle", [project.write(name, content) for name, content in files.items()])

    [stored] = runner.github.artifacts
    assert len(stored.blocks) == 2
    assert (stored.files, hashlib.sha256(stored.content).hexdigest()) == (files, uploaded["digest"])
    assert client.listed() == {"bundle": uploaded["id"]}
    assert client.download(uploaded["id"], expectedHash=f"sha256:{uploaded['digest']}") == files


def test_an_unzipped_upload_keeps_its_bytes_name_and_type(runner, project):
    client = Client(runner)

    uploaded = client.upload("unused", [project.write("page.html", b"<h1>Hi</h1>")], skipArchive=True)

    [stored] = runner.github.artifacts
    assert (stored.name, stored.served_as) == ("page.html", "text/html")
    assert client.call("getArtifact", "page.html")["artifact"]["id"] == uploaded["id"]
    assert list(client.download(uploaded["id"]).values()) == [b"<h1>Hi</h1>"]


def test_a_name_is_taken_until_its_artifact_is_deleted(runner, project):
    client, files = Client(runner), [project.write("a.txt", b"a")]
    client.upload("twice", files)

    refused = client.attempt("uploadArtifact", "twice", files, project.folder)
    client.call("deleteArtifact", "twice")

    assert "(409) Conflict: an artifact with this name already exists" in refused.stderr
    assert client.listed() == {}


@pytest.mark.parametrize("reader", ["a later job", "another run"])
def test_the_client_reads_what_evalgate_uploaded(runner, agent, reader):
    result = runner.run({"url": agent.url})
    client = Client(runner, result.run_id if reader == "a later job" else None)
    options = {} if reader == "a later job" else {"findBy": from_run(result.run_id)}

    listed = client.listed(**options)
    report = client.download(listed["evalgate-report-1.html"], **options)
    folder = client.download(listed["evalgate-results-1"], **options)

    assert len(listed) == 2
    assert list(report.values()) == [(result.out / "report.html").read_bytes()]
    assert folder.keys() >= {"attempts.jsonl", "manifest.json", "results.json", "junit.xml"}
    assert folder == {name: (result.out / name).read_bytes() for name in folder}


def test_evalgate_uploads_a_report_by_the_client_s_own_requests(runner, project, agent):
    def shapes():
        """Of the first upload's four requests, since the last call."""
        sent = [each for each in runner.github.requests if each.path.startswith((SERVICE, "/blobs/"))]
        runner.github.requests.clear()
        return [
            (each.path, {key: type(value) for key, value in each.json.items()})
            if each.method == "POST"
            else (sorted(each.query), each.headers["Content-Type"], each.headers["x-ms-blob-content-type"])
            for each in sent[:4]
        ]

    Client(runner).upload("unused", [project.write("page.html", b"<h1>Hi</h1>")], skipArchive=True)
    theirs = shapes()
    runner.run({"url": agent.url})

    assert len(theirs) == 4
    assert shapes() == theirs
