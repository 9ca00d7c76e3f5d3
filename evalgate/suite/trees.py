"""The files of `baseline-ref`, from the repository that holds the config."""

from pathlib import Path

from evalgate.base.errors import Inconclusive, UsageError
from evalgate.base.git import Tree, commit_named, export, git_folder
from evalgate.config.options import Options


def local_tree(options: Options, ref: str, scratch: Path) -> Tree:
    git = git_folder(options.config_path.resolve().parent)
    commit = git and commit_named(ref, git.parent)
    if not (git and commit):
        found = "git knows no such commit here" if git else f"{options.config_path} is in no git repository"
        raise UsageError(
            f"`baseline-ref` is `{ref}`, but {found}. Name one that has been fetched, such as `origin/main`."
        )
    tree = Tree(scratch.resolve() / "baseline", commit, git.parent)
    try:
        export(commit, git.parent, tree.folder)
    except OSError as error:
        raise Inconclusive(f"the files of `{ref}` could not be read: {error}. Fetch it again.") from None
    return tree
