"""The files of `baseline-ref`: from the repository that holds the config, or from an archive of them."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from evalgate.base.errors import Inconclusive, UsageError
from evalgate.base.git import GitFailed, commit_named, export, git_folder, submodules_of
from evalgate.base.tree import Tree
from evalgate.baseline.workspace import left_out_of_archive, submodule_paths

_FETCH_ONE = "Name one that has been fetched, such as `origin/main`"
_LEVELS_MIRRORED = 3


def place_for_tree(workspace: Path, scratch: Path) -> Path:
    """A path that does not exist yet, with links around it to what stands around the workspace.

    Lock files name a local package outside the repository by a relative path, such as `../packages/a.whl`.
    """
    place = scratch.resolve() / "baseline"
    for folder in reversed([workspace, *workspace.parents][:-1][:_LEVELS_MIRRORED]):
        place.mkdir(exist_ok=True)
        with suppress(OSError):
            for sibling in folder.parent.iterdir():
                if sibling != folder and not sibling.name.startswith(".") and not scratch.is_relative_to(sibling):
                    (place / sibling.name).symlink_to(sibling)
        place /= folder.name
    return place


def local_tree(config_path: Path, ref: str, scratch: Path) -> Tree:
    git = git_folder(config_path.resolve().parent)
    if git is None:
        raise UsageError(f"`baseline-ref` is `{ref}`, but {config_path} is in no git repository", _FETCH_ONE)
    commit = commit_named(ref, git.parent)
    if not commit:
        raise UsageError(f"`baseline-ref` is `{ref}`, but git knows no such commit here", _FETCH_ONE)
    folder = place_for_tree(git.parent, scratch)
    try:
        lost = tuple(_export_with_submodules(commit, git.parent, folder))
    except (GitFailed, OSError) as error:
        raise Inconclusive(f"the files of `{ref}` could not be read: {error}", "Fetch it again") from None
    return Tree(folder, commit, git.parent, lost_submodules=lost)


def _export_with_submodules(commit: str, root: Path, folder: Path) -> Iterator[str]:
    """Yields the paths of those whose commit is not to be had."""
    export(commit, root, folder)
    for path, pinned in submodules_of(commit, root).items():
        checkout = root / path
        if checkout.is_dir() and not any(checkout.iterdir()):  # the side under test does without it too
            continue
        if (checkout / ".git").exists() and commit_named(pinned, checkout):
            yield from (f"{path}/{inner}" for inner in _export_with_submodules(pinned, checkout, folder / path))
        else:
            yield path


def completed_archive(tree: Tree, changed: Collection[str] | None) -> Tree:
    """An archive lacks submodules, `export-ignore` files and Git LFS's. Those that did not change are copied in.

    `changed` has every path that differs between the tree and the workspace, and is None if that is not known.
    """
    if not changed or any(name.endswith(".gitattributes") for name in changed):
        changed = None
    submodules = submodule_paths(tree.workspace)
    left_out, lost = [], []
    for name in [*submodules, *left_out_of_archive(tree)]:
        ours, theirs = tree.workspace / name, tree.folder / name
        if changed is None:
            left_out.append(name)
        elif name in submodules and name in changed:
            lost.append(name)
        elif name in changed:
            left_out.append(name)
        elif name in submodules:
            shutil.copytree(ours, theirs, symlinks=True, ignore=shutil.ignore_patterns(".git"), dirs_exist_ok=True)
        else:
            theirs.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ours, theirs, follow_symlinks=False)
    return replace(tree, left_out=tuple(left_out), lost_submodules=tuple(lost))
