"""The files of `baseline-ref`. They come from GitHub, since a checkout is shallow and keeps no credentials."""

import tarfile
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path

from evalgate.action.changes import Changes
from evalgate.action.step import Step
from evalgate.base.errors import Inconclusive, UsageError
from evalgate.base.git import commit_named, head_commit
from evalgate.base.tree import Tree
from evalgate.baseline.tree import completed_archive, local_tree, place_for_tree
from evalgate.github.archives import download_redirected
from evalgate.github.failures import GitHubError
from evalgate.github.subject import Subject


def tree_for(step: Step, subject: Subject, ref: str, changes: Changes) -> Tree:
    commit = _base_commit(step, subject) if ref == "base" else _trusted_commit(step, subject, ref)
    root = step.repository_root
    if (root / ".git").exists() and commit_named(commit, root):
        return local_tree(step.inputs.options.config_path, commit, step.scratch)
    is_base = ref == "base" or any(commit == pull.base.sha for pull in subject.pulls)
    tree = Tree(_download_tree(step, commit).rename(place_for_tree(root, step.scratch)), commit, root)
    return completed_archive(tree, changes.files.all_names if is_base else None)


def _base_commit(step: Step, subject: Subject) -> str:
    if subject.pulls:
        return _base_of_checkout(step, subject) or subject.pulls[0].base.sha
    if common := step.repository.merge_base(subject.base_branch, subject.commit):
        return common.sha
    cause = f"commit {subject.commit[:7]} has no base on `{subject.base_branch}`"
    raise UsageError(cause, "Name one with `baseline-ref`")


def _base_of_checkout(step: Step, subject: Subject) -> str | None:
    """What the workspace differs from by this pull request alone. GitHub may name an older or a newer base."""
    checked_out = head_commit(step.repository_root)
    with suppress(GitHubError):
        if checked_out == subject.commit:
            common = step.repository.merge_base(subject.base_branch, subject.commit)
            if common and common.sha != subject.commit:
                return common.sha
        elif checked_out:
            parents = step.repository.parents(checked_out)
            if parents[1:] == [subject.commit] and step.repository.is_on(subject.base_branch, parents[0]):
                return parents[0]
    return None


def _trusted_commit(step: Step, subject: Subject, ref: str) -> str:
    """The commit that `ref` names, if it is proven to be this repository's.

    Its config and code will run with this job's secrets, and GitHub serves any fork's commit by its hash.
    """
    repository = step.repository
    commit = repository.commit_named(ref) or repository.commit_named(ref.removeprefix("origin/"))
    if commit is None:
        raise UsageError(f"`baseline-ref` is `{ref}`, which {step.workflow.repository} does not have", "Try `base`")
    if commit == subject.commit:
        raise UsageError(
            f"`baseline-ref` is `{ref}`, the very commit under test, which would excuse itself", "Use `base`"
        )
    if not (repository.is_on(subject.base_branch, commit) or repository.is_a_tip(commit)):
        cause = f"`baseline-ref` is `{ref}`, which is neither on `{subject.base_branch}` nor the tip of a branch here"
        raise UsageError(f"{cause}, so it may be a fork's", "Use `base`, or a branch")
    return commit


def _download_tree(step: Step, commit: str) -> Path:
    folder = step.scratch / "archive"
    try:
        with tempfile.TemporaryFile() as file:
            download_redirected(step.api, step.blobs, f"tarball/{commit}", "contents: read", file)
            file.seek(0)
            with tarfile.open(fileobj=file) as archive:
                archive.extractall(folder, filter=_without_outside_links)
        [root] = folder.iterdir()  # named after the repository and the commit
    except (OSError, EOFError, ValueError, tarfile.TarError, zlib.error) as error:
        raise Inconclusive(f"the files of commit {commit[:7]} could not be unpacked: {error}", "Try again.") from None
    return root


def _without_outside_links(member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo | None:
    try:
        return tarfile.data_filter(member, folder)
    except (tarfile.AbsoluteLinkError, tarfile.LinkOutsideDestinationError):  # a repository may well hold one
        return None
