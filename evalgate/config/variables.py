"""`${VAR}` in the config's connection settings, and which of their values are secrets."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

from evalgate.base.errors import Problem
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
_PER_REQUEST_ID = re.compile(r"(?:request|correlation|trace)[-_]?id|traceparent", re.IGNORECASE)


def names_a_credential(name: str) -> bool:
    spelled = name.lower().replace("_", "-")
    return bool(_CREDENTIAL_NAME.search(spelled)) and not _KEY_OF_A_SETTING.search(spelled)


def hide_secrets_in(url: str, redactor: Redactor) -> None:
    """Redacts the secrets of a URL that was not put together from variables, so only its parts' names tell."""
    redactor.add_credentials_in(url)
    for name, value in parse_qsl(urlsplit(url).query.replace("+", "%2B")):
        if _SECRET_NAME.search(name) or len(value) >= 20:
            redactor.add(value)


@dataclass
class Expansion:
    """Expands the variables of one config, and gathers its problems and secrets on the way."""

    document: Document
    environ: Mapping[str, str]
    redactor: Redactor
    unneeded: Collection[str] = ()  # the sections whose variables may be unset
    problems: list[Problem] = field(default_factory=list)
    secrets_at: list[Location] = field(default_factory=list)
    credentials: Redactor = field(default_factory=Redactor)  # they may be rotated within one run
    _settings: list[tuple[Location, str]] = field(default_factory=list)  # the values of the other variables

    def settings_under(self, section: Location) -> list[tuple[Location, str]]:
        return [(location, value) for location, value in self._settings if location[: len(section)] == section]

    def expand(self, value: Any, location: Location) -> Any:
        if isinstance(value, dict):
            return {key: self.expand(item, (*location, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self.expand(item, (*location, index)) for index, item in enumerate(value)]
        if isinstance(value, str):
            return self._expand_text(value, location)
        return value

    def _expand_text(self, text: str, location: Location) -> str | None:
        expanded = _VARIABLE.sub(lambda match: self._substitute(match, location), text)
        # An unset variable stays as it was written, and the message about it must be able to name it.
        has_unset = any(self._is_unset(*match.groups()) for match in _VARIABLE.finditer(text))
        if _holds_a_secret(location) and not has_unset:
            self._hide(expanded, location)
        if text and not expanded and not _is_under(location, "headers", "body", "env"):
            return None  # `${OPTIONAL:-}`
        if location[-1] == "url" and not has_unset:
            with suppress(ValueError):  # validation reports a URL that cannot be parsed
                hide_secrets_in(expanded, self.redactor)
        return type(text)(expanded)  # an unquoted scalar stays a `Plain`

    def _is_unset(self, name: str | None, default: str | None) -> bool:
        return name is not None and default is None and not self.environ.get(name, "").strip()

    def _substitute(self, match: re.Match[str], location: Location) -> str:
        if match[0] == "$${":
            return "${"
        name, default = match.groups()
        value = self.environ.get(name or "", "")
        if value.strip():
            before = match.string[: match.start()]
            after = match.string[match.end() :]
            return self._insert(name, value, location, before, after)
        if default is not None:
            return default
        if location[0] not in self.unneeded:
            self.problems.append(_why_unexpanded(name, match.string, self.document.where(location)))
        return match[0]

    def _insert(self, name: str, value: str, location: Location, before: str, after: str) -> str:
        """A variable's value, escaped to stand between `before` and `after`. Notes it as a secret or a setting."""
        in_url = location[-1] in ("url", "path", "endpoint")
        in_query = in_url and "?" in before
        in_userinfo = in_url and "@" in after.partition("/")[0]
        in_request = _is_under(location, "headers", "body")
        key = str(location[-1])
        if in_query:
            key = re.split("[?&]", before)[-1].partition("=")[0]

        follows_scheme = before.lower() in ("bearer ", "basic ", "token ")
        if in_userinfo or follows_scheme or names_a_credential(name) or names_a_credential(key):
            self.credentials.add(value)
        elif (in_query or in_request) and not _PER_REQUEST_ID.search(key):
            self._settings.append((location, value))

        if in_query or in_userinfo:
            self._hide(value, location)
            if before.endswith(("?", "&")):  # it holds whole parameters, with their `=` and `&`
                return value.strip()
            return quote(value.strip(), safe="%")
        if in_request or (_is_under(location, "env", "command") and _SECRET_NAME.search(name)):
            self._hide(value, location)
        # A variable's value must not become part of a template.
        if re.search(r"\{[{%]", value) and self._is_rendered(location):
            return "{{ " + json.dumps(value) + " }}"
        return value

    def _is_rendered(self, location: Location) -> bool:
        """Whether the value at this location is a template, as parts of an `http` target are."""
        depth = 1 if location[0] == "target" else 2
        if len(location) <= depth or location[depth] not in ("path", "headers", "body", "open", "poll"):
            return False
        target = self.document.value
        for part in location[:depth]:
            target = target[part]
        return isinstance(target, dict) and target.get("protocol") == "http"

    def _hide(self, secret: str, location: Location) -> None:
        self.redactor.add(secret)
        if str(location[-1]).lower() == "cookie":  # a server echoes a cookie without its name
            for cookie in re.findall(r"=([^;]{8,})", secret):
                self.redactor.add(cookie)
        self.secrets_at.append(location)


def _is_under(location: Location, *keys: str) -> bool:
    return any(key in location for key in keys)


def _holds_a_secret(location: Location) -> bool:
    """Whether the key's name alone shows that its value is a secret."""
    key = location[-1]
    if key in ("api_key", "token", "client_secret"):
        return True
    return "headers" in location and bool(_SECRET_NAME.search(str(key)))


def _why_unexpanded(name: str | None, text: str, where: str) -> Problem:
    """`name` is None where `${` starts no variable."""
    if name is not None:
        advice = f"Set it (in a workflow, under the step's `env:`), or write `${{{name}:-default}}`"
        return Problem(f"`${{{name}}}` is unset or empty", advice, where)
    if "${{" in text:
        advice = "Pass the value under the step's `env:`, and write `${NAME}` here"
        return Problem("`${{ }}` works only in a workflow", advice, where)
    return Problem("`${` starts no variable here", "Write `${NAME}`, or `$${` for the characters themselves", where)
