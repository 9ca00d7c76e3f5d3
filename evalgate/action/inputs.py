"""The step's `with:`. What can be read is kept beside the mistakes, so that those can be told on the pull request."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.config.options import FLAGS, Options, parse_boolean, parse_options

COMMANDS = ("run", "merge", "publish")
_LABEL = "input `{}`"
# A URL's query may hold commas of its own.
_BETWEEN_URLS = re.compile(r"\n|,\s*(?=(?:[^,=/]+=\s*)?https?://|$)")


def _command(text: str) -> str:
    if text not in COMMANDS:
        raise ValueError("run, merge or publish")
    return text


def _pr_number(text: str) -> int:
    if not re.fullmatch(r"#?[1-9][0-9]{0,9}", text):
        raise ValueError("a pull request's number, such as 42")
    return int(text.lstrip("#"))


def _days(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,4}", text):
        raise ValueError("a whole number of days, or 0 for the repository's own period")
    return int(text)


def _input(parse: Callable[[str], object] = str, default: object = None) -> Any:
    return field(default=default, metadata={"parse": parse})


@dataclass(frozen=True)
class Inputs:
    options: Options
    url_is_empty: bool  # a deploy step gave nothing, which is not the same as `auto`
    mistakes: Mapping[str, str]  # by input
    command: str = _input(_command, "run")
    github_token: str | None = _input()
    pr_number: int | None = _input(_pr_number)
    comment: bool = _input(parse_boolean, True)
    environment: str | None = _input()
    baseline_environment: str | None = _input()
    preview_timeout: float | None = _input(FLAGS["deadline"].parse)
    retention_days: int | None = _input(_days)
    allow_base_checkout: bool = _input(parse_boolean, False)
    allow_fork_config: bool = _input(parse_boolean, False)
    trust_fork_results: bool = _input(parse_boolean, False)
    azure_client_id: str | None = _input()
    azure_tenant_id: str | None = _input()

    def require_valid(self, *names: str) -> None:
        """Raises UsageError with all mistakes if any of these inputs, or with no names any at all, has one."""
        if self.mistakes.keys() & (names or self.mistakes):
            raise UsageError(*self.mistakes.values())


OWN_INPUTS = {item.name.replace("_", "-"): item.metadata["parse"] for item in fields(Inputs) if item.metadata}


def read_inputs(environ: Mapping[str, str]) -> Inputs:
    texts = {name: _text(environ, name) for name in (*OWN_INPUTS, *FLAGS)}
    url_is_empty = texts["url"] == ""
    if texts["url"] == "auto":
        texts["url"] = None
    values: dict[str, Any] = {}
    mistakes = {}
    for name, parse in OWN_INPUTS.items():
        try:
            if text := texts[name]:
                values[name.replace("-", "_")] = parse(text)
        except ValueError as wanted:
            mistakes[name] = f"{_LABEL.format(name)} is `{texts[name]}`, but must be {wanted}."

    given: dict[str, list[str]] = {}
    for name in FLAGS:
        try:
            if text := texts[name]:
                parse_options(trial := given | {name: _items(name, text)}, _LABEL)
                given = trial
        except UsageError as error:
            mistakes[name] = str(error)
    if "shard" in given and values.get("command", "run") != "run":
        del given["shard"]
        mistakes["shard"] = f"{_LABEL.format('shard')} is for a matrix's legs. Remove it from this step."
    return Inputs(parse_options(given, _LABEL), url_is_empty, mistakes, **values)


def _text(environ: Mapping[str, str], name: str) -> str | None:
    """The runner keeps a name's hyphens; a shell in between could pass only underscores."""
    variable = f"INPUT_{name.upper()}"
    spellings = [environ[each].strip() for each in (variable, variable.replace("-", "_")) if each in environ]
    return max(spellings, key=bool, default=None)


def _items(name: str, text: str) -> list[str]:
    if name == "filter":  # an id may hold a comma
        return text.splitlines()
    if FLAGS[name].shape == "many":
        parts = _BETWEEN_URLS.split(text) if name.endswith("url") else re.split(r"[,\n]", text)
        return [part.strip().removesuffix(",") for part in parts if part.strip(" ,\r")]
    return [",".join(re.split(r"\s*[,\n]\s*", text)) if name.endswith("agent") else text]
