"""The files of `baseline-ref`. They come from GitHub, since a checkout is shallow and keeps no credentials."""

import tarfile
import tempfile
import zlib
from pathlib import Path

from evalgate.action.step import Step
from evalgate.base.errors import Inconclusive, UsageError
from evalgate.base.git import Tree, commit_named, git_folder
from evalgate.github.archives import download_redirected
from evalgate.github.subject import Subject
from evalgate.suite.trees import local_tree


def tree_for(step: Step, subject: Subject, ref: str) -> Tree | None:
    """None for a commit of the base branch itself, which has no base to be compared with."""
    if ref == "base" and subject.on_base_branch:
        return None
    commit, options = _base_of(step, subject) if ref == "base" else _proven(step, subject, ref), step.inputs.options
    git = git_folder(options.config_path.resolve().parent)
    if git and commit_named(commit, git.parent):
        return local_tree(options, commit, step.scratch)
    return Tree(_downloaded(step, commit), commit, git.parent if git else step.workflow.workspace.resolve())


def _base_of(step: Step, subject: Subject) -> str:
    if subject.pulls:
        return subject.pulls[0].base.sha
    if common := step.repository.merge_base(subject.base_branch, subject.commit):
        return common.sha
    raise UsageError(
        f"commit {subject.commit[:7]} has no base on `{subject.base_branch}`. Name one with `baseline-ref`."
    )


def _proven(step: Step, subject: Subject, ref: str) -> str:
    """Its config and code will run with this job's secrets, and GitHub serves any fork's commit by its hash."""
    repository = step.repository
    commit = repository.commit_named(ref) or repository.commit_named(ref.removeprefix("origin/"))
    if commit is None:
        raise UsageError(f"`baseline-ref` is `{ref}`, which {step.workflow.repository} does not have. Try `base`.")
    if commit == subject.commit:
        raise UsageError(
            f"`baseline-ref` is `{ref}`, the very commit under test, which would excuse itself. Use `base`."
        )
    if not (repository.is_on(subject.base_branch, commit) or repository.is_a_tip(commit)):
        found = f"`baseline-ref` is `{ref}`, which is neither on `{subject.base_branch}` nor the tip of a branch here"
        raise UsageError(f"{found}, so it may be a fork's. Use `base`, or a branch.")
    return commit


def _downloaded(step: Step, commit: str) -> Path:
    folder = step.scratch.resolve() / "baseline"
    try:
        with tempfile.TemporaryFile() as file:
            download_redirected(step.api, step.blobs, f"tarball/{commit}", "contents: read", file)
            file.seek(0)
            with tarfile.open(fileobj=file) as archive:
                archive.extractall(folder, filter=_inside)
        [root] = folder.iterdir()  # named after the repository and the commit
    except (OSError, EOFError, ValueError, tarfile.TarError, zlib.error) as error:
        raise Inconclusive(f"the files of commit {commit[:7]} could not be unpacked: {error}. Try again.") from None
    return root


def _inside(member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo | None:
    try:
        return tarfile.data_filter(member, folder)
    except (tarfile.AbsoluteLinkError, tarfile.LinkOutsideDestinationError):  # a repository may well hold one
        return None
