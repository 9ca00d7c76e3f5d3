"""`${VAR}` in the config's connection settings, and which of their values are secrets."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from operator import getitem
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

from evalgate.base.redaction import Redactor
from evalgate.config.yaml_source import Document, Location

SECTIONS = ("target", "targets", "judge", "embeddings", "foundry", "server", "mlflow")

_VARIABLE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\})?")
_SECRET_NAME = re.compile(r"auth|key|token|secret|passw|cookie|bypass|^sig$|^code$", re.IGNORECASE)
# Stricter than the above: `max_tokens` is masked, but a run with another value of it is another run.
_CREDENTIAL_NAME = re.compile(
    r"(?:key|token|secret|password|passwd|pass|cookie|credentials?|auth|authorization|signature)\b"
    r"|\b(?:sig|pat|jwt)\b|^code$"
)
_KEY_OF_A_SETTING = re.compile(r"(?:model|prompt|template|variant|version|flag|config|experiment|index|route)-?key\b")
_ONE_REQUESTS_OWN = re.compile(r"(?:request|correlation|trace)[-_]?id|traceparent", re.IGNORECASE)


def names_a_credential(name: str) -> bool:
    spelled = name.lower().replace("_", "-")
    return bool(_CREDENTIAL_NAME.search(spelled)) and not _KEY_OF_A_SETTING.search(spelled)


def hide_secrets_in(url: str, redactor: Redactor) -> None:
    """For a URL that was not put together from variables, so only its parts' names tell."""
    redactor.add_credentials_in(url)
    for name, value in parse_qsl(urlsplit(url).query.replace("+", "%2B")):
        if _SECRET_NAME.search(name) or len(value) >= 20:
            redactor.add(value)


@dataclass
class Expansion:
    document: Document
    environ: Mapping[str, str]
    redactor: Redactor
    unneeded: Collection[str] = ()  # the sections whose variables may be unset
    problems: list[str] = field(default_factory=list)
    secrets_at: list[Location] = field(default_factory=list)
    credentials: Redactor = field(default_factory=Redactor)  # they may be rotated within one run
    _settings: list[tuple[Location, str]] = field(default_factory=list)  # the values of the other variables

    def settings_under(self, section: Location) -> list[tuple[Location, str]]:
        return [(at, value) for at, value in self._settings if at[: len(section)] == section]

    def expand(self, value: Any, location: Location) -> Any:
        if isinstance(value, dict):
            return {key: self.expand(item, (*location, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self.expand(item, (*location, index)) for index, item in enumerate(value)]
        if not isinstance(value, str):
            return value
        expanded = _VARIABLE.sub(lambda match: self._substitute(match, location), value)
        unset = any(self._is_unset(*match.groups()) for match in _VARIABLE.finditer(value))
        named_as_secret = "headers" in location and _SECRET_NAME.search(str(location[-1]))
        # An unset variable stays as it was written, and the message about it must be able to name it.
        if (named_as_secret or location[-1] in ("api_key", "token", "client_secret")) and not unset:
            self._hide(expanded, location)
        if value and not expanded and not {"headers", "body", "env"}.intersection(location):
            return None  # `${OPTIONAL:-}`
        if location[-1] == "url" and not unset:
            with suppress(ValueError):  # validation names a URL that is none
                hide_secrets_in(expanded, self.redactor)
        return type(value)(expanded)

    def _is_unset(self, name: str | None, default: str | None) -> bool:
        return name is not None and default is None and not self.environ.get(name, "").strip()

    def _substitute(self, match: re.Match[str], location: Location) -> str:
        name, default = match.groups()
        if match[0] == "$${":
            return "${"
        value = self.environ.get(name or "", "")
        if not value.strip():
            if default is None and location[0] not in self.unneeded:
                self.problems.append(f"{self.document.where(location)}: {_unset(name, match.string)}")
            return match[0] if default is None else default
        before, after = match.string[: match.start()], match.string[match.end() :]
        in_url = location[-1] in ("url", "path", "endpoint")
        in_query = in_url and "?" in before
        signs_in = in_url and "@" in after.partition("/")[0]
        follows_scheme = before.lower() in ("bearer ", "basic ", "token ")
        key = re.split("[?&]", before)[-1].partition("=")[0] if in_query else str(location[-1])
        named = names_a_credential(name) or names_a_credential(key)
        if signs_in or follows_scheme or named:
            self.credentials.add(value)
        elif (in_query or {"headers", "body"}.intersection(location)) and not _ONE_REQUESTS_OWN.search(key):
            self._settings.append((location, value))
        if in_query or signs_in:
            self._hide(value, location)
            return value.strip() if before.endswith(("?", "&")) else quote(value.strip(), safe="%")
        in_command = {"env", "command"}.intersection(location) and _SECRET_NAME.search(name)
        if "headers" in location or "body" in location or in_command:
            self._hide(value, location)
        # A variable's value must not become part of a template.
        would_render = re.search(r"\{[{%]", value) and self._is_template(location)
        return f"{{{{ {json.dumps(value)} }}}}" if would_render else value

    def _is_template(self, location: Location) -> bool:
        depth = 1 if location[0] == "target" else 2
        if location[depth : depth + 1] not in (("path",), ("headers",), ("body",), ("open",), ("poll",)):
            return False
        block = reduce(getitem, location[:depth], self.document.value)
        return isinstance(block, dict) and block.get("protocol") == "http"

    def _hide(self, secret: str, location: Location) -> None:
        cookies = re.findall(r"=([^;]{8,})", secret) if str(location[-1]).lower() == "cookie" else ()
        for each in (secret, *cookies):  # a server echoes a cookie without its name
            self.redactor.add(each)
        self.secrets_at.append(location)


def _unset(name: str | None, text: str) -> str:
    if name is None and "${{" in text:
        return "`${{ }}` works only in a workflow. Pass the value under the step's `env:`, and write `${NAME}` here."
    if name is None:
        return "`${` starts no variable here. Write `${NAME}`, or `$${` for the characters themselves."
    advice = f"Set it (in a workflow, under the step's `env:`), or write `${{{name}:-default}}`"
    return f"`${{{name}}}` is unset or empty. {advice}."
