"""What evalgate knows of the machine that it runs on, and what a run lends to whatever it connects to or starts."""

import io
import os
import time
from collections.abc import Mapping
from dataclasses import field, replace
from pathlib import Path

from evalgate.base.cancellation import Cancellation
from evalgate.base.console import Console
from evalgate.base.frozen import frozen
from evalgate.base.processes import Children, without_runner_tokens
from evalgate.base.tree import Tree

# Azure Pipelines, Jenkins, TeamCity and CodeBuild do not set the first.
_SET_BY_CI = ("CI", "GITHUB_ACTIONS", "TF_BUILD", "JENKINS_URL", "TEAMCITY_VERSION", "CODEBUILD_BUILD_ID")


@frozen
class Machine:
    """The command line or the action reads the environment and hears signals, and hands both down in this."""

    environ: Mapping[str, str]
    console: Console
    in_container: bool = False  # so localhost is not the runner
    cancellation: Cancellation = field(default_factory=Cancellation)

    @property
    def is_ci(self) -> bool:
        return any(self.environ.get(name) for name in _SET_BY_CI)

    def silenced(self) -> "Machine":
        """It prints nothing, and still learns of secrets."""
        return replace(self, console=Console(io.StringIO(), self.console.redactor))


@frozen
class Runtime:
    machine: Machine
    deadline: float  # on the monotonic clock
    folder: Path  # the config's, where commands run
    private: bool = False
    tree: Tree | None = None  # another commit's files, if `folder` is among them
    tracing: Mapping[str, str] = field(default_factory=dict)  # the variables by which its programs are traced

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    @property
    def search_path(self) -> str:
        """PATH, as its programs have it."""
        environ = self.machine.environ
        if self.tree:
            environ = self.tree.variables_in(self.folder, environ)
        return environ.get("PATH", os.defpath)

    def children(self, *, quiet: bool = False, variables: Mapping[str, str] | None = None) -> Children:
        environ = without_runner_tokens(self.machine.environ)
        if self.machine.in_container:  # bytecode would belong to root, and block a later step or checkout
            environ["PYTHONDONTWRITEBYTECODE"] = "1"
        environ["PWD"] = str(self.folder)
        environ.update(self.tracing)
        environ.update(variables or {})
        if self.tree:
            environ = self.tree.variables_in(self.folder, environ)
        if quiet or self.private:
            return Children(self.folder, environ, lambda line: None)
        return Children(self.folder, environ, self.machine.console.relay)
