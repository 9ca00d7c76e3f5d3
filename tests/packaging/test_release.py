"""The release workflow's scripts, against a remote in a temporary folder."""

import runpy
import shutil
import subprocess

import pytest
from ruamel.yaml import YAML

from tests.fakes.runner import ACTION, ROOT
from tests.project import BASE_ENVIRONMENT

IMAGE = f"registry.example/org/evalgate:v1.2.3@sha256:{'ab' * 32}"


class Clone:
    def __init__(self, project):
        self._project = project
        self.remote = project.folder.parent / "remote.git"
        shutil.copy(ROOT / "action.yml", project.folder)
        self.git("init", "--bare", self.remote)
        self.git("init", "--initial-branch=main")
        self.git("remote", "add", "origin", self.remote)

    def _run(self, *command):
        return subprocess.run(command, cwd=self._project.folder, env=BASE_ENVIRONMENT, capture_output=True, text=True)

    def git(self, *arguments):
        done = self._run("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def script(self, name, *arguments):
        return self._run(ROOT / ".github/scripts" / name, *arguments)

    def published(self, *arguments):
        return self.git("--git-dir", self.remote, *arguments)

    def set_version(self, version):
        self.git("checkout", "-B", "main", *(["origin/main"] if self.published("branch") else []))
        self._project.write("evalgate/version.py", f'__version__ = "{version}"\n')
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", f"Version {version}")
        self.git("push", "origin", "main")
        self.git("fetch", "--tags", "--force")

    def release(self, version):
        self.set_version(version)
        done = self.script("push-release.sh", self.script("release-tag.sh").stdout.strip(), IMAGE)
        assert done.returncode == 0, done.stderr


@pytest.fixture
def clone(project):
    return Clone(project)


def test_a_release_uses_the_image_and_the_branch_still_builds(clone):
    clone.release("1.2.3")

    released, on_main = (YAML(typ="safe").load(clone.published("show", f"{ref}:action.yml")) for ref in ("v1", "main"))
    assert released == ACTION | {"runs": ACTION["runs"] | {"image": f"docker://{IMAGE}"}}
    assert on_main == ACTION
    assert clone.published("rev-parse", "v1.2.3^") == clone.published("rev-parse", "main")


def test_the_next_release_moves_v1_and_leaves_the_last_alone(clone):
    clone.release("1.2.3")
    first = clone.published("rev-parse", "v1")
    clone.release("1.3.0")

    assert clone.published("rev-parse", "v1.2.3") == first
    assert clone.published("rev-parse", "v1") == clone.published("rev-parse", "v1.3.0") != first


def test_a_version_is_released_once(clone):
    clone.release("1.2.3")
    tags = clone.published("show-ref", "--tags")
    clone.set_version("1.2.3")

    assert "v1.2.3 is already released" in clone.script("release-tag.sh").stderr
    assert clone.script("push-release.sh", "v1.2.3", IMAGE).returncode != 0
    assert clone.published("show-ref", "--tags") == tags


@pytest.mark.parametrize("version", ["2.0.0", "1.3.0rc1", ""])
def test_some_versions_must_not_move_v1(clone, version):
    clone.set_version(version)
    refused = clone.script("release-tag.sh")

    assert (refused.returncode, refused.stdout) == (1, "")
    assert "must not move v1" in refused.stderr


@pytest.mark.parametrize(
    ("image", "line", "message"),
    [("registry.example/org/evalgate@null", "image: Dockerfile", "must be pinned"), (IMAGE, "image: x", "has no line")],
)
def test_nothing_is_tagged_unless_the_image_gets_pinned(clone, project, image, line, message):
    project.write("action.yml", f"runs:\n  {line}\n")
    clone.set_version("1.2.3")
    refused = clone.script("push-release.sh", "v1.2.3", image)

    assert (refused.returncode, clone.published("tag")) == (1, "")
    assert message in refused.stderr


def test_the_host_action_is_generated_from_the_containers():
    text = runpy.run_path(ROOT / "host/generate.py")["text"]()
    assert (ROOT / "host/action.yml").read_text() == text, "run `python host/generate.py`"
    host = YAML(typ="safe").load(text)
    assert (host["inputs"], host["outputs"]) == (ACTION["inputs"], ACTION["outputs"])
