"""What a child process inherits."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from evalgate.base.redaction import Redactor
from evalgate.config.settings import Settings
from evalgate.config.variables import names_a_credential

_RUNNER_TOKENS = ("INPUT_", "ACTIONS_")
_SHORTEST_SECRET = 8  # so that `USE_AUTH=true` masks no "true"
_PASSWORD_IN_URL = re.compile(r"://[^/@:\s]*:([^/\s]+)@")
_ENV_LINE = re.compile(r"""^\s*(?:export\s+)?(\w+)\s*=[ \t]*["']?([^\s"']+)""", re.MULTILINE)


def child_environment(settings: Settings, folder: Path, added: Mapping[str, str] | None = None) -> dict[str, str]:
    """For a child that runs in `folder`. From now on, the secrets among these variables are redacted."""
    environ = {name: value for name, value in settings.environ.items() if not name.startswith(_RUNNER_TOKENS)}
    _hide_secrets(environ.items(), settings.console.redactor)
    if settings.in_container:  # bytecode would belong to root, and block a later step or checkout
        environ["PYTHONDONTWRITEBYTECODE"] = "1"
    environ |= {"PWD": str(folder), **(added or {})}
    if (tree := settings.baseline_tree) and folder.is_relative_to(tree.folder):
        # Code that PYTHONPATH shares is refused instead. uv would point the shared environment at this folder.
        environ = {name: value if name == "PYTHONPATH" else tree.rebased(value) for name, value in environ.items()}
        environ["UV_NO_SYNC"] = "1"
    return environ


def hide_env_file(path: Path, redactor: Redactor) -> None:
    """For a child that loads such a file itself."""
    with suppress(OSError):
        _hide_secrets(_ENV_LINE.findall(path.read_text("utf-8-sig", errors="replace")), redactor)


def _hide_secrets(variables: Iterable[tuple[str, str]], redactor: Redactor) -> None:
    for name, value in variables:
        secrets = [spelled for each in _PASSWORD_IN_URL.findall(value) for spelled in (each, unquote(each))]
        if names_a_credential(name) and not name.endswith(("_FILE", "_PATH", "_URL", "_SOCK")):
            secrets += (value, *value.splitlines())  # output is redacted line by line
        for secret in secrets:
            if len(secret.strip()) >= _SHORTEST_SECRET:
                redactor.add(secret)
