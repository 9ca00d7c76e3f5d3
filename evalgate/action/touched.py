"""The suite's own files that a pull request changes. With no stored run, that is all that tells of an edited suite."""

import os
from dataclasses import replace
from fnmatch import fnmatchcase

from evalgate.action.step import Step
from evalgate.base.git import git_folder
from evalgate.github.failures import GitHubError
from evalgate.github.subject import Subject
from evalgate.python.discovery import PYTHON_EVALS
from evalgate.suite.types import Suite


def with_touched_files(step: Step, subject: Subject, suite: Suite) -> Suite:
    if not subject.pulls:
        return suite
    try:
        changed = step.repository.changed_files(subject.pulls[0].number)
    except GitHubError as error:
        step.note(f"Whether this pull request changes the suite is unknown: {error}.")
        return suite
    git = git_folder(suite.path.resolve().parent)
    root = git.parent if git else step.workflow.workspace.resolve()
    used = {os.path.relpath(path.resolve(), root) for each in suite.evals for path in (suite.path, *each.files)}
    # By pattern too, since a file of evals that was deleted is no longer among the suite's.
    globs = (PYTHON_EVALS, "evals/**/evalgate.yml") if suite.config.python is None else suite.config.python
    patterns = [os.path.relpath(suite.path.resolve().parent / each.replace("**/", "*"), root) for each in globs]
    harnessed = (path for eval_ in suite.evals if eval_.harness for path in eval_.harness.paths)
    patterns += [os.path.relpath(path.resolve(), root) + ("/*" if path.is_dir() else "") for path in harnessed]
    own = (name for name in changed if name in used or any(fnmatchcase(name, pattern) for pattern in patterns))
    return replace(suite, touched_files=tuple(own))
