"""The checkout as a new user gets it: a repository, or a wheel."""

import shutil
import subprocess
import sys

from tests.interop.parts import ROOT


def call(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr


def clone_of_checkout(folder):
    """With changes that are not yet committed, and without what git ignores."""
    ignored = shutil.ignore_patterns(".git", ".venv", ".interop", ".*_cache", "__pycache__")
    shutil.copytree(ROOT, folder, ignore=ignored)
    git = ["git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "--all"], ["commit", "--no-gpg-sign", "--message", "All of it"]):
        call(*git, *arguments)
    return folder


def built_wheel(source, folder):
    """From the source archive, so that a file missing from that is missed here too."""
    call(sys.executable, "-m", "hatchling", "build", "--target", "sdist", "--directory", folder, cwd=source)
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, *folder.glob("*.tar.gz"))
    [wheel] = folder.glob("*.whl")
    return wheel
