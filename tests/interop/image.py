"""The Dockerfile, built and run by buildah with no engine and no registry."""

import ast
import json
import ssl
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.interop.parts import ROOT, installed
from tests.project import BASE_ENVIRONMENT

BASE, ACTION = "localhost/base", "localhost/evalgate"
_PATH = "/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin"
_HOW_PIP_CONNECTS = ("index-url", "proxy", "trusted-host", "timeout", "default-timeout")


class Images:
    """An image store of its own in `folder`, which starts with the stand-in for the base image."""

    def __init__(self, folder):
        self._folder = folder
        self._buildah = _buildah_in(folder)
        container = self._call("from", "scratch")
        self._call("add", "--quiet", container, installed("image/rootfs"), "/")
        self._call("config", "--env", f"PATH={_PATH}", container)
        self._call("commit", "--quiet", "--rm", container, BASE)

    def build(self):
        (self._folder / "pip.conf").write_text(_pip_settings())
        lent = {self._folder / "pip.conf": "/etc/pip.conf", _certificates(): "/etc/ssl/certs/ca-certificates.crt"}
        mounts = [f"--volume={source}:{place}:ro" for source, place in lent.items()]
        options = ["--isolation=chroot", "--pull-never", f"--build-arg=BASE={BASE}", f"--tag={ACTION}"]
        self._call("bud", *options, *mounts, ROOT)

    def config(self):
        return json.loads(self._call("inspect", "--type=image", ACTION))["OCIv1"]["config"]

    def sizes(self, image):
        """In bytes: its layers as a registry would hold them, and its files."""
        layout = self._folder / "layout"
        self._call("push", "--quiet", image, f"oci:{layout}:exported")
        digest = json.loads((layout / "index.json").read_text())["manifests"][-1]["digest"]
        layers = json.loads((layout / "blobs" / digest.replace(":", "/")).read_text())["layers"]
        with self.container(image) as container:
            on_disk = container.run(["du", "--summarize", "--bytes", "--one-file-system", "/"]).stdout
        return sum(layer["size"] for layer in layers), int(on_disk.split()[0])

    @contextmanager
    def container(self, image=ACTION):
        name = self._call("from", "--pull-never", image)
        try:
            yield Container(self._buildah, name)
        finally:
            self._call("rm", name)

    def _call(self, *arguments):
        done = subprocess.run([*self._buildah, *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr
        return done.stdout.strip()


class Container:
    """It shares this machine's network, so it reaches the fakes on loopback."""

    def __init__(self, buildah, name):
        self._buildah = buildah
        self._name = name

    def run(self, command, *options):
        return subprocess.run(
            [*self._buildah, "run", "--isolation=chroot", *options, self._name, "--", *command],
            env=BASE_ENVIRONMENT,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        )

    def run_step(self, command, step):
        """As the runner does: it mounts its folders under /github, and rewrites the variables that point into them."""
        mounts = {str(step.workspace): "/github/workspace", str(step.files): "/github/file_commands"}

        def inside(value):
            return next((mounts[each] + value[len(each) :] for each in mounts if value.startswith(each)), value)

        done = self.run(
            command,
            "--workingdir=/github/workspace",
            *(f"--volume={source}:{place}" for source, place in mounts.items()),
            *(f"--env={name}={inside(value)}" for name, value in step.env.items() if name not in BASE_ENVIRONMENT),
        )
        return step.result(done.returncode, done.stdout)


def _buildah_in(folder):
    """vfs copies every layer whole, so it is only for where overlay cannot mount, as in most containers."""

    def with_driver(name):
        return ["buildah", "--root", folder / name, "--runroot", folder / f"{name}-run", "--storage-driver", name]

    overlay = [*with_driver("overlay"), "--storage-opt=overlay.skip_mount_home=true"]
    return overlay if subprocess.run([*overlay, "images"], capture_output=True).returncode == 0 else with_driver("vfs")


def _certificates():
    return Path(ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt").resolve()


def _pip_settings():
    """How this machine's pip reaches its index, which may be a mirror."""
    listed = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], text=True)
    pairs = sorted((line.split("=", 1) for line in listed.splitlines()), key=lambda pair: pair[0].startswith(":env:"))
    settings = {key.rpartition(".")[2]: ast.literal_eval(value) for key, value in pairs}
    kept = [f"{key} = {settings[key]}" for key in _HOW_PIP_CONNECTS if key in settings]
    return "\n".join(["[global]", "cert = /etc/ssl/certs/ca-certificates.crt", *kept, ""])
