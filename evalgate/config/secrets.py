"""Finds the secrets that a job holds: in its variables, in `.env` files, and in the key files that those name."""

import base64
import io
import json
import os
import re
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from urllib.parse import unquote

from evalgate.base import limits
from evalgate.base.git import git_folder
from evalgate.base.redaction import Redactor
from evalgate.config.variables import names_a_credential

_MOST_FOLDERS = 3000  # searched for `.env` files, the nearest first
_DEEPEST = 6  # of values within values
_ENV_FILE = re.compile(r"\.env([._-].+)?|.+\.env|\.envrc|\.flaskenv|\.dev\.vars|\.secrets|\.?secrets\.toml")
_EXAMPLE_FILE = re.compile(r"example|sample|template")
_NOT_THE_TEAMS = {".git", "node_modules", "site-packages", "__pycache__"}

# Names, in lower case and with `-` between their words.
_SURE_NAME = re.compile(
    r"(password|passwd|(pass|seed-|recovery-)phrase|mnemonic|secret|token|\bpass|-pwd|-pw"
    r"|(api|access|secret|private|account)-?key)$"
)
_LIKELY_NAME = re.compile(r"\b(keys|secrets|tokens|passwords|creds|salt|sas|bearer|service-account|sk)\b")
_NAMES_A_LOGIN = re.compile(r"(auth|creds|credentials?|login|userpass)$")
_NAMES_A_DATABASE = re.compile(r"\b(dsn|db|database|conn|connection|jdbc|mysql|oracle)\b")
_NAME_OF_A_SETTING = re.compile(
    r"-(file|path|dir|url|uri|endpoint|host|domain|sock|name|user|username|email|type|provider|method|mode|scheme"
    r"|scope|audience|issuer|region|model|algorithm|limit|ttl)$"
)

# Values.
_PLACEHOLDER = re.compile(
    r"password|postgres|postgresql|changeme|change[-_]me|placeholder|not[-_]?(needed|required|used|set)|undefined"
    r"|disabled|required|optional|localhost|development|production|(.)\2*|\$\{?\w+\}?",
    re.IGNORECASE,
)
_PLAIN_WORDS = re.compile(r"[A-Z]?[a-z]+([ _-][A-Z]?[a-z]+)*|[A-Z_]+|[0-9.]+")
_ISSUED_KEY = re.compile(
    r"\b(?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abps]-|hf_|gsk_|AIza|dapi)[\w-]{20,}"
    r"|\beyJ[\w-]+\.[\w-]+\.[\w-]+"
)
_USER_IN_URL = re.compile(r"://([^/:\s]*)(?::([^/\s]*|(?![0-9]+/)[^@\s]{1,64}))?@")  # a `/` may be unescaped
_USER_IN_DSN = re.compile(
    r"(?:jdbc:oracle:\w+:)?([\w.-]+)[:/](?!/)(\S+)@[\w(/]"
)  # as Go's MySQL driver and Oracle write it
_LOGIN = re.compile(r"[\w.@-]+[:/](?!/)(\S+)")
_NAME_BEFORE_COLON = re.compile(r"^([ \t]*[\w.-]+):[ \t]+", re.MULTILINE)  # Node's and Ruby's loaders read it as `=`
_URL_PATH = re.compile(r"://[^/\s]+(/[^\s?#]*)")
_FLAG_BEFORE_VALUE = re.compile(r"(?<!\S)(--[\w-]+) +(?!-)")
_PAIR = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]+)["']?[ \t]*(?:=|:(?!//))[ \t]*"""
    r"""(?=(?P<value>"[^"]*"|'[^']*'|\{[^}]*\}|(?:(?:Bearer|Basic|Token)\ )?[^\s;&,]+))""",
    re.IGNORECASE,
)


def hide_job_secrets(environ: Mapping[str, str], folder: Path, redactor: Redactor) -> None:
    """Call it before any of the team's code runs. `folder` is the config's."""
    hide_variables(environ, folder, redactor)
    for path in _env_files(folder.resolve()):
        hide_env_file(path, redactor, environ)


def hide_env_file(path: Path, redactor: Redactor, environ: Mapping[str, str] | None = None) -> None:
    from dotenv.parser import parse_stream  # not `dotenv_values`, which logs past our console
    from dotenv.variables import parse_variables

    known = dict(environ or {})
    for binding in parse_stream(io.StringIO(_NAME_BEFORE_COLON.sub(r"\1=", _text_of(path)))):
        if binding.key and binding.value:
            expanded = "".join(part.resolve(known) for part in parse_variables(binding.value))
            known[binding.key] = expanded[: limits.MIB]
            for value in {binding.value, known[binding.key]}:  # not every loader expands `${NAME}`
                hide_variables({binding.key: value}, path.parent, redactor)


def hide_variables(variables: Mapping[str, str], folder: Path, redactor: Redactor) -> None:
    """A variable that is named like a secret may hold the path of one, from `folder`."""
    for name, value in variables.items():
        stem = re.sub(r"-(file|path)$", "", _spelled(name))
        if _may_name_a_secret(stem) and os.path.isfile(folder / value):
            value = _text_of(folder / value).strip()
            is_a_key = "\n" not in value or value.startswith(("{", "-----BEGIN"))
            name = stem if is_a_key else ""  # in any other file, only what is named like a secret is one
        for secret in _secrets_in(name, value):
            redactor.add(secret)


def _env_files(folder: Path) -> set[Path]:
    """Loaders look in and above a program's folder, and the program may be anywhere in the repository."""
    listings = chain(map(_entries, folder.parents), islice(_listings_under(folder), _MOST_FOLDERS))
    git = git_folder(folder)
    if git and git.parent != folder:
        listings = chain(listings, islice(_listings_under(git.parent), _MOST_FOLDERS))
    files = set()
    for entry in chain.from_iterable(listings):
        if _ENV_FILE.fullmatch(entry.name) and not _EXAMPLE_FILE.search(entry.name):
            files.add(Path(entry.path))
    return files


def _listings_under(root: Path) -> Iterator[list[os.DirEntry[str]]]:
    """Each folder's entries, the shallowest first."""
    waiting = deque([str(root)])
    while waiting:
        entries = _entries(waiting.popleft())
        yield entries
        for entry in entries:
            if entry.is_dir(follow_symlinks=False) and entry.name not in _NOT_THE_TEAMS:
                waiting.append(entry.path)


def _entries(folder: str | Path) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _text_of(path: Path) -> str:
    """Empty for a pipe, which could block, and for a file too large to be a key or a list of variables."""
    with suppress(OSError):
        if path.is_file() and path.stat().st_size <= limits.MIB:
            return path.read_text("utf-8-sig", errors="replace")
    return ""


def _secrets_in(name: str, value: str, depth: int = 0) -> Iterator[str]:
    """The value if it is a secret, and the secrets inside it."""
    name = _spelled(name)
    value = value.strip()
    if depth > _DEEPEST:
        return
    if fields := _json_fields(value):
        for key, item in fields:
            yield from _secrets_in(key or name, item, depth + 1)
            if _may_name_a_secret(name) and _looks_generated(item) and not _spelled(key).endswith("id"):
                yield item
        return

    if _may_name_a_secret(name):
        # Output is redacted line by line, and one variable may list several keys.
        for part in {value, *value.splitlines(), *re.split(r"\\n|,", value)}:
            if _is_worth_hiding(name, part.strip()):
                yield part
        if "cookie" in name:
            yield from re.findall(r"=([^;\s]{16,})", value)  # a shorter one is a preference
        with suppress(ValueError):
            decoded = base64.b64decode(value, validate=True).decode()
            if decoded.lstrip().startswith(("{", "-----BEGIN")):
                yield from _secrets_in(name, decoded, depth + 1)
    if _may_name_a_secret(name) or _NAMES_A_LOGIN.search(name):
        for part in re.split(r"[\s,]+", value):
            yield from _password_in_login(name, part)
    yield from _ISSUED_KEY.findall(value)
    yield from _secrets_in_urls(name, value)
    yield from _secrets_in_pairs(value)


def _password_in_login(name: str, value: str) -> Iterator[str]:
    """Of `user:password` or `user/password`. Under a name such as `CACHE_KEY`, that may as well be a path."""
    if login := _LOGIN.fullmatch(value):
        password = login[1]
        if _looks_generated(password) or (_NAMES_A_LOGIN.search(name) and _is_worth_hiding("password", password)):
            yield password


def _json_fields(value: str) -> list[tuple[str, str]]:
    """Those of a JSON object or array, each as text. An array's have no name."""
    try:
        parsed = json.loads(value, strict=False)
    except (ValueError, RecursionError):
        return []
    fields = []
    if isinstance(parsed, dict):
        fields = list(parsed.items())
    elif isinstance(parsed, list):
        fields = [("", item) for item in parsed]
    return [(key, item if isinstance(item, str) else json.dumps(item)) for key, item in fields]


def _secrets_in_urls(name: str, value: str) -> Iterator[str]:
    dsn = _USER_IN_DSN.match(value)
    if dsn and _NAMES_A_DATABASE.search(name) and _is_worth_hiding("password", dsn[2]):
        yield dsn[2]
    for user, password in _USER_IN_URL.findall(value):
        if password:
            yield f"{user}:{password}@"  # here even a common word is a secret
            if password != user and _is_worth_hiding("password", unquote(password)):
                yield password
        if _looks_generated(user) or (not password and len(user) >= 16):  # as in a Sentry DSN
            yield user
    if "hook" in f"{name} {value}".lower() or "/bot" in value or _may_name_a_secret(name):
        for path in _URL_PATH.findall(value):
            for segment in path.split("/"):
                if len(segment) >= 20 or _looks_generated(segment):
                    yield segment


def _secrets_in_pairs(text: str) -> Iterator[str]:
    """Of a connection string, a URL's query, a list of headers or a command's flags."""
    for pair in _PAIR.finditer(_FLAG_BEFORE_VALUE.sub(r"\1=", text)):
        name = _spelled(pair["name"])
        value = pair["value"].strip("\"'{}")
        if name == "pwd":
            name = "password"
        if _may_name_a_secret(name) and _is_worth_hiding(name, value):
            yield value
            yield unquote(value)


def _spelled(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[_.]", "-", name).lower()


def _may_name_a_secret(name: str) -> bool:
    if _NAME_OF_A_SETTING.search(name):
        return False
    return names_a_credential(name) or bool(_SURE_NAME.search(name) or _LIKELY_NAME.search(name))


def _is_worth_hiding(name: str, value: str) -> bool:
    """A value that a reply may hold by chance is not: masking it would shred the reply, and give the value away."""
    if _PLACEHOLDER.fullmatch(value) or (value.startswith("-----") and "\n" not in value and value.endswith("-----")):
        return False
    if _SURE_NAME.search(name):
        return len(value) >= 8 or (len(value) >= 6 and not _PLAIN_WORDS.fullmatch(value))
    if _PLAIN_WORDS.fullmatch(value):  # as in `SORT_KEY=created_at`
        return len(value) >= 16
    return len(value) >= 8


def _looks_generated(text: str) -> bool:
    """Whether it is one token with a long run of both letters and digits."""
    if not re.fullmatch(r"[\w.:+=-]{12,}", text):
        return False
    return any(not run.isalpha() and not run.isdigit() for run in re.findall(r"[A-Za-z0-9]{8,}", text))
