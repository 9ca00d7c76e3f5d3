"""The checkout, and the one way to run git. The image has no git program, so its commit is read without one."""

import os
import re
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from evalgate.base.processes import without_runner_tokens

_QUICK_S = 10


class GitFailed(Exception):
    """git refused, took too long or is not installed."""


def run_git(
    folder: Path, *words: str, variables: Mapping[str, str] | None = None, timeout: float | None = _QUICK_S
) -> str:
    """What it printed. No hook runs; a filter of the repository's may, so it gets none of the runner's tokens."""
    command = ["git", "-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}", *words]
    environ = without_runner_tokens(os.environ) | dict(variables or {})
    try:
        ended = subprocess.run(command, cwd=folder, env=environ, capture_output=True, timeout=timeout)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise GitFailed(str(error)) from None
    if ended.returncode:
        raise GitFailed(os.fsdecode(ended.stderr).strip())
    return os.fsdecode(ended.stdout).removesuffix("\n")


def git_folder(folder: Path) -> Path | None:
    """The `.git` of the repository that holds `folder`."""
    folder = folder.absolute()
    for parent in (folder, *folder.parents):
        if (parent / ".git").exists():
            return parent / ".git"
    return None


def head_commit(folder: Path) -> str | None:
    """The commit of the repository that holds `folder`. None if there is none, or if its refs are in a reftable."""
    git = git_folder(folder)
    if git is None:
        return None
    try:
        if git.is_file():  # a worktree or submodule
            git = git.parent / git.read_text().removeprefix("gitdir:").strip()
        head = (git / "HEAD").read_text().strip()
        if head.startswith("ref:"):
            head = _resolve(git, head.removeprefix("ref:").strip())
    except (OSError, UnicodeError):
        return None
    if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", head):
        return head
    return None


def _resolve(git: Path, ref: str) -> str:
    if (git / "commondir").exists():  # worktrees share their refs
        git = git / (git / "commondir").read_text().strip()
    if (git / ref).is_file():
        return (git / ref).read_text().strip()
    for line in (git / "packed-refs").read_text().splitlines():
        commit, _, name = line.partition(" ")
        if name == ref:
            return commit
    return ""


def has_changes(folder: Path) -> bool:
    """Whether tracked files differ from the commit. False where there is no git program to tell."""
    try:
        return bool(run_git(folder, "--no-optional-locks", "status", "--porcelain", "-uno"))
    except GitFailed:
        return False


def commit_named(ref: str, root: Path) -> str | None:
    """None if it is unknown there, or if there is no git program to ask."""
    try:
        return run_git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}", timeout=None)
    except GitFailed:
        return None


def files_changed_since(ref: str, root: Path) -> tuple[list[str], list[str]]:
    """Tracked files that differ from where HEAD left `ref`, a renamed one under both names; and untracked files."""
    fork_point = run_git(root, "merge-base", "--end-of-options", ref, "HEAD", timeout=None)
    flags = ("-z", "--name-only", "--no-renames", "--no-relative", "--ignore-submodules=none")
    tracked = run_git(root, "--no-optional-locks", "diff", *flags, fork_point, "--", timeout=None)
    untracked = run_git(root, "ls-files", "-z", "--others", "--exclude-standard", timeout=None)
    return tracked.split("\0")[:-1], untracked.split("\0")[:-1]


def differs_from(commit: str, root: Path) -> bool:
    """Whether any tracked file does. True where git cannot tell."""
    try:
        run_git(root, "--no-optional-locks", "diff", "--quiet", commit, "--", timeout=None)
    except GitFailed:
        return True
    return False


def export(commit: str, root: Path, folder: Path) -> None:
    """Through an index of its own, so that the user's index and work tree stay as they are."""
    folder.mkdir(exist_ok=True)
    whole_tree = ("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false")
    with tempfile.TemporaryDirectory(prefix="evalgate-") as scratch:
        index = {"GIT_INDEX_FILE": f"{scratch}/index"}
        run_git(root, *whole_tree, "read-tree", commit, variables=index, timeout=None)
        run_git(root, "checkout-index", "--all", f"--prefix={folder}/", variables=index, timeout=None)


def submodules_of(commit: str, root: Path) -> dict[str, str]:
    """Each one's commit, by its path."""
    submodules = {}
    for entry in run_git(root, "ls-tree", "-r", "-z", commit, timeout=None).split("\0"):
        if found := re.fullmatch(r"160000 commit (\w+)\t(.+)", entry, re.DOTALL):
            submodules[found[2]] = found[1]
    return submodules
