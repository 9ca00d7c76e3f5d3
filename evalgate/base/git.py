"""The checkout. Its commit is read without the git program, which the image does not have."""

import re
import subprocess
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
