"""Which repository holds the action: the one that this evalgate was installed from."""

import json
import re
import subprocess
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, distribution
from urllib.parse import urlsplit
from urllib.request import url2pathname

from evalgate.base.errors import UsageError

_ON_GITHUB = re.compile(r"(?:\w+://)?(?:[^@/]+@)?github\.com[:/]([\w-]+/[\w.-]+?)(?:\.git)?/?")


def checked_action(text: str) -> str:
    if not re.fullmatch(r"[\w-]+/[\w.-]+(@[\w./-]+)?", text, re.ASCII):
        raise UsageError(f"--action is `{text}`, but must be OWNER/REPOSITORY, with or without @REF.")
    return text if "@" in text else f"{text}@v1"


def installed_action() -> str | None:
    """At the very ref or commit, since that repository may have no `v1` yet."""
    with suppress(PackageNotFoundError, LookupError, ValueError, OSError, subprocess.SubprocessError):
        source = json.loads(distribution("evalgate-action").read_text("direct_url.json") or "{}")
        if "dir_info" in source:
            folder = url2pathname(urlsplit(source["url"]).path)
            url, ref = _git(folder, "remote", "get-url", "origin"), _git(folder, "rev-parse", "@{upstream}")
        else:
            url, ref = source["url"], source["vcs_info"].get("requested_revision") or source["vcs_info"]["commit_id"]
        if found := _ON_GITHUB.fullmatch(url):
            return f"{found[1]}@{ref}"
    return None


def _git(folder: str, *words: str) -> str:
    # Not the repository of a folder further up, which would be the team's own.
    command = ["git", "--git-dir", f"{folder}/.git", *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=10, check=True).stdout.strip()
