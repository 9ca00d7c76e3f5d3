"""What evalgate knows of the machine that it runs on, and what a run lends to whatever it connects to or starts."""

import io
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from evalgate.base.cancellation import Cancellation
from evalgate.base.console import Console
from evalgate.base.processes import Children, without_runner_tokens
from evalgate.base.redaction import Redactor
from evalgate.base.tree import Tree
from evalgate.config.variables import names_a_credential

_SHORTEST_SECRET = 8  # so that `USE_AUTH=true` masks no "true"
_PASSWORD_IN_URL = re.compile(r"://[^/@:\s]*:([^/\s]+)@")


@dataclass(frozen=True)
class Machine:
    """The command line or the action reads the environment and hears signals, and hands both down in this."""

    environ: Mapping[str, str]
    console: Console
    in_container: bool = False  # so localhost is not the runner
    cancellation: Cancellation = field(default_factory=Cancellation)


@dataclass(frozen=True)
class Runtime:
    machine: Machine
    deadline: float  # on the monotonic clock
    folder: Path  # the config's, where commands run
    private: bool = False
    direct: bool = False  # the app was started by this run, so no proxy can reach it
    tree: Tree | None = None  # another commit's files, if `folder` is among them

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
        """From now on, the secrets among the variables that they inherit are redacted."""
        console = self.machine.console
        environ = without_runner_tokens(self.machine.environ)
        _hide_secrets(environ, console.redactor)
        if self.machine.in_container:  # bytecode would belong to root, and block a later step or checkout
            environ["PYTHONDONTWRITEBYTECODE"] = "1"
        environ["PWD"] = str(self.folder)
        environ.update(variables or {})
        if self.tree:
            environ = self.tree.variables_in(self.folder, environ)
        if quiet or self.private:
            return Children(self.folder, environ, lambda line: None)
        return Children(self.folder, environ, console.say)


def hide_env_file(path: Path, redactor: Redactor) -> None:
    """For a child that loads such a file itself."""
    from dotenv.parser import parse_stream

    try:
        text = path.read_text("utf-8-sig", errors="replace")
    except OSError:
        return
    for binding in parse_stream(io.StringIO(text)):  # not `dotenv_values`, which logs past our console
        if binding.key and binding.value:
            _hide_secrets({binding.key: binding.value}, redactor)


def _hide_secrets(variables: Mapping[str, str], redactor: Redactor) -> None:
    for name, value in variables.items():
        secrets = []
        for password in _PASSWORD_IN_URL.findall(value):
            secrets += [password, unquote(password)]
        if names_a_credential(name) and not name.endswith(("_FILE", "_PATH", "_URL", "_SOCK")):
            secrets += [value, *value.splitlines()]  # output is redacted line by line
        for secret in secrets:
            if len(secret.strip()) >= _SHORTEST_SECRET:
                redactor.add(secret)
