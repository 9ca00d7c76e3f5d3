"""What a pull request changes: whether that can matter, and which of the suite's own files are among it."""

import os
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from evalgate.action.step import Step
from evalgate.github.failures import GitHubError
from evalgate.github.repository import ChangedFiles
from evalgate.github.subject import Subject
from evalgate.run.unaffected import ignores_paths, is_unaffected
from evalgate.suite.named_files import FOLDER_CONFIGS, PYTHON_EVALS, NamedFiles
from evalgate.suite.types import Suite

_MANUAL_EVENTS = ("workflow_dispatch", "issue_comment")


class Changes:
    """GitHub is asked once, and only if a question needs it."""

    def __init__(self, step: Step, subject: Subject) -> None:
        self._step = step
        self._subject = subject

    @cached_property
    def files(self) -> ChangedFiles:
        repository, subject = self._step.repository, self._subject
        try:
            if subject.pulls:
                lists = [repository.files_of_pull(pull.number, subject.commit) for pull in subject.pulls]
                names = dict.fromkeys(name for changed in lists for name in changed.names)
                return replace(lists[0], names=tuple(names), complete=all(changed.complete for changed in lists))
            if subject.queued:  # with all that is ahead of it in the queue, which may be merged on its status
                return repository.files_since(subject.base_branch, subject.commit)
        except GitHubError as error:
            self._step.note(f"Whether this pull request changes the suite is unknown: {error}.")
        return ChangedFiles()

    def cannot_matter(self) -> bool:
        """Someone who asks for a run by hand gets one."""
        step = self._step
        is_manual = step.workflow.event in _MANUAL_EVENTS or step.workflow.attempt > 1
        if is_manual or not ignores_paths(step.settings.options):
            return False
        return is_unaffected(step.settings.options, step.machine, step.repository_root, self.files.all_names)

    def may_change_suite(self, suite: Suite) -> bool:
        """Whether the base branch may have other settings or evals. Tests in code may read any file."""
        if not self.files.complete:
            return True
        if any(eval_.external or eval_.script or eval_.functions for eval_ in suite.evals):
            return bool(self.files.names)
        attached = {path for eval_ in suite.evals for path in eval_.attached_paths}
        if any((self._step.repository_root / name).resolve() in attached for name in self.files.names):
            return True
        named = NamedFiles(suite.file.document, self._step.machine.environ)
        return any(self._step.repository_root / name in named for name in self.files.names)

    def add_the_config(self, suite: Suite) -> bool:
        return os.path.relpath(suite.path.resolve(), self._step.repository_root) in self.files.added

    def with_touched_files(self, suite: Suite) -> Suite:
        """With no stored run, they are all that tells of an edited suite."""
        if not self._subject.pulls:
            return suite
        files = _files_of(suite, self._step.repository_root)
        patterns = _patterns_of(suite, self._step.repository_root)
        touched = []
        for name in self.files.names:
            if name in files or any(fnmatchcase(name, pattern) for pattern in patterns):
                touched.append(name)
        return replace(suite, touched_files=tuple(touched))


def _files_of(suite: Suite, root: Path) -> set[str]:
    """The config and the files that its evals use, relative to `root`."""
    files = set()
    for eval_ in suite.evals:
        for path in (suite.path, *eval_.files):
            files.add(os.path.relpath(path.resolve(), root))
    return files


def _patterns_of(suite: Suite, root: Path) -> list[str]:
    """Patterns are needed too, since a file of evals that was deleted is no longer among the suite's."""
    globs = suite.config.python
    if globs is None:
        globs = (PYTHON_EVALS, FOLDER_CONFIGS)
    folder = suite.path.resolve().parent
    patterns = [os.path.relpath(folder / glob.replace("**/", "*"), root) for glob in globs]
    for eval_ in suite.evals:
        if not eval_.external:
            continue
        for path in eval_.external.paths:
            pattern = os.path.relpath(path.resolve(), root)
            if path.is_dir():
                pattern += "/*"
            patterns.append(pattern)
    return patterns
