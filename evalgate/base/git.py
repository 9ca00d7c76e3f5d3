"""The checkout. Its commit is read without the git program, which the image does not have."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path


def git_folder(folder: Path) -> Path | None:
    folder = folder.absolute()
    return next((each / ".git" for each in (folder, *folder.parents) if (each / ".git").exists()), None)


def head_commit(folder: Path) -> str | None:
    """The commit of the repository that holds `folder`. None if there is none, or if its refs are in a reftable."""
    if (git := git_folder(folder)) is None:
        return None
    try:
        if git.is_file():  # a worktree or submodule
            git = git.parent / git.read_text().removeprefix("gitdir:").strip()
        head = (git / "HEAD").read_text().strip()
        if head.startswith("ref:"):
            shared = git / (git / "commondir").read_text().strip() if (git / "commondir").exists() else git
            head = _resolve(shared, head.removeprefix("ref:").strip())
    except (OSError, UnicodeError):
        return None
    return head if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", head) else None


def _resolve(git: Path, ref: str) -> str:
    if (git / ref).is_file():
        return (git / ref).read_text().strip()
    packed = (line.split(" ", 1) for line in (git / "packed-refs").read_text().splitlines())
    return next((line[0] for line in packed if line[1:] == [ref]), "")


def has_changes(folder: Path) -> bool:
    """Whether tracked files differ from the commit. False where there is no git program to tell."""
    command = ["git", "-c", "core.fsmonitor=false", "--no-optional-locks", "status", "--porcelain", "-uno"]
    try:
        return bool(subprocess.run(command, cwd=folder, capture_output=True, timeout=10, check=True).stdout)
    except (OSError, subprocess.SubprocessError):
        return False


@dataclass(frozen=True)
class Tree:
    """Another commit's files, in a folder of their own."""

    folder: Path
    commit: str
    workspace: Path  # the root of the checkout that is under test

    def paths_in(self, text: str) -> dict[str, Path]:
        """The workspace's own files that a text names, each with its twin here. Not those that both sides share."""
        named = re.findall(rf"{re.escape(str(self.workspace))}(?![\w.-])[^\s'\";&|:]*", text)
        twins = {path: self.folder / Path(path).relative_to(self.workspace) for path in named}
        return {
            path: twin for path, twin in twins.items() if twin.exists() and twin.resolve().is_relative_to(self.folder)
        }

    def rebased(self, text: str) -> str:
        twins = self.paths_in(text)
        longest_first = "|".join(map(re.escape, sorted(twins, key=len, reverse=True)))
        return (
            re.sub(rf"(?:{longest_first})(?![^\s'\";&|:])", lambda path: str(twins[path[0]]), text) if twins else text
        )


def commit_named(ref: str, root: Path) -> str | None:
    """None if it is unknown there, or if there is no git program to ask."""
    try:
        return _git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}") or None
    except (OSError, subprocess.CalledProcessError):
        return None


def export(commit: str, root: Path, folder: Path) -> None:
    """Through an index of its own, so that the user's index and work tree stay as they are. Raises OSError."""
    folder.mkdir()
    index = {"GIT_INDEX_FILE": f"{folder}.index"}
    try:
        _git(root, "-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false", "read-tree", commit, **index)
        _git(root, "checkout-index", "--all", f"--prefix={folder}/", **index)
    except subprocess.CalledProcessError as error:
        raise OSError(error.stderr.strip()) from None


def _git(root: Path, *words: str, **variables: str) -> str:
    command = ["git", "-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}", *words]
    # Without the runner's tokens, since a filter of the repository's may run.
    environ = {name: value for name, value in os.environ.items() if not name.startswith(("INPUT_", "ACTIONS_"))}
    return subprocess.run(
        command, cwd=root, env=environ | variables, capture_output=True, text=True, check=True
    ).stdout.strip()
