"""`ignore_paths`: tells a change that cannot matter to the evals."""

import os
from collections.abc import Collection
from pathlib import Path

from pydantic import ValidationError

from evalgate.base.errors import UsageError
from evalgate.base.git import GitFailed, commit_named, files_changed_since, git_folder
from evalgate.config.options import DEFAULT_OUT, Options
from evalgate.config.path_patterns import path_spec
from evalgate.config.runtime import Machine
from evalgate.run.attached_files import any_module_attaches, may_be_attached
from evalgate.suite.config_file import read_document
from evalgate.suite.named_files import NamedFiles
from evalgate.suite.schema import Config

_NEVER_IGNORED = (".github/workflows/", ".github/actions/")


def ignores_paths(options: Options) -> bool:
    """Whether it is worth asking which files changed."""
    return bool(read_document(options.config).value.get("ignore_paths"))


def is_unaffected(options: Options, machine: Machine, root: Path, changed: Collection[str] | None) -> bool:
    """`changed` has the paths from the repository's `root`, and is None if some may be missing."""
    if not changed or options.regrade or options.resume:
        return False
    document = read_document(options.config)
    try:
        patterns = Config.model_validate({"ignore_paths": document.value.get("ignore_paths") or ()}).ignore_paths
    except ValidationError:  # loading the suite names the mistake
        return False
    ignored = path_spec(patterns)
    for name in changed:
        if name.startswith(_NEVER_IGNORED) or not ignored.match_file(name):
            return False
    named = NamedFiles(document, machine.environ)
    paths = [root.resolve() / name for name in changed]
    if any(path in named for path in paths):
        return False
    may_attach = named.may_attach or (named.has_python and any_module_attaches(root))
    return not (may_attach and may_be_attached(paths, document, machine))


def is_unaffected_since(ref: str, options: Options, machine: Machine) -> bool:
    """For `--changed-since`. Uncommitted and untracked files count, apart from our own outputs."""
    git = git_folder(options.config_path.resolve().parent)
    if git is None or not commit_named(ref, git.parent):
        cause = f"`--changed-since` is `{ref}`, but git knows no such commit here"
        raise UsageError(cause, "Name one that has been fetched, such as `origin/main`")
    try:
        tracked, untracked = files_changed_since(ref, git.parent)
    except GitFailed:
        machine.console.warn(f"git cannot tell what changed since `{ref}`, so the evals run. Fetch more history.")
        return False
    outputs = tuple(os.path.relpath(out.resolve(), git.parent) + "/" for out in (options.out_path, DEFAULT_OUT))
    untracked = [name for name in untracked if not name.startswith(outputs) and "__pycache__/" not in name]
    return is_unaffected(options, machine, git.parent, tracked + untracked)
