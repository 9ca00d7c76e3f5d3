"""The step's `with:`. What can be read is kept beside the mistakes, so that those can be told on the pull request."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, fields
from typing import Any

from evalgate.base.errors import Problem, UsageError
from evalgate.base.frozen import frozen
from evalgate.config.options import FLAGS, Options, parse_boolean, parse_options

COMMANDS = ("run", "merge", "publish")
_LABEL = "input `{}`"
_BETWEEN_ITEMS = re.compile(r"[,\n]")
# A URL's query may hold commas of its own.
_BETWEEN_URLS = re.compile(r"\n|,\s*(?=(?:[^,=/]+=\s*)?https?://|$)")


def _parse_command(text: str) -> str:
    if text not in COMMANDS:
        raise ValueError("run, merge or publish")
    return text


def _parse_pr_number(text: str) -> int:
    if not re.fullmatch(r"#?[1-9][0-9]{0,9}", text):
        raise ValueError("a pull request's number, such as 42")
    return int(text.lstrip("#"))


def _parse_days(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,4}", text):
        raise ValueError("a whole number of days, or 0 for the repository's own period")
    return int(text)


def _input(parse: Callable[[str], object] = str, default: object = None) -> Any:
    return field(default=default, metadata={"parse": parse})


@frozen
class Inputs:
    options: Options
    url_is_empty: bool  # a deploy step gave nothing, which is not the same as `auto`
    mistakes: Mapping[str, Sequence[Problem]]  # by input
    command: str = _input(_parse_command, "run")
    github_token: str | None = _input()
    pr_number: int | None = _input(_parse_pr_number)
    comment: bool = _input(parse_boolean, True)
    environment: str | None = _input()
    baseline_environment: str | None = _input()
    preview_timeout: float | None = _input(FLAGS["deadline"].parse)
    retention_days: int | None = _input(_parse_days)
    allow_base_checkout: bool = _input(parse_boolean, False)
    allow_fork_config: bool = _input(parse_boolean, False)
    trust_fork_results: bool = _input(parse_boolean, False)
    azure_client_id: str | None = _input()
    azure_tenant_id: str | None = _input()

    def require_valid(self, *names: str) -> None:
        """Raises UsageError with every input's mistakes if one of the named inputs, by default any, has a mistake."""
        if names and self.mistakes.keys().isdisjoint(names):
            return
        problems: list[Problem] = []
        for of_input in self.mistakes.values():
            problems += of_input
        if problems:
            raise UsageError.of(problems)


OWN_INPUTS = {item.name.replace("_", "-"): item.metadata["parse"] for item in fields(Inputs) if item.metadata}


def read_inputs(environ: Mapping[str, str]) -> Inputs:
    texts = {name: _read_text(environ, name) for name in (*OWN_INPUTS, *FLAGS)}
    url_is_empty = texts["url"] == ""
    if texts["url"] == "auto":
        texts["url"] = None

    values: dict[str, Any] = {}
    mistakes: dict[str, Sequence[Problem]] = {}
    for name, parse in OWN_INPUTS.items():
        text = texts[name]
        if not text:
            continue
        try:
            values[name.replace("-", "_")] = parse(text)
        except ValueError as wanted:
            mistakes[name] = [Problem(f"{_LABEL.format(name)} is `{text}`, but must be {wanted}")]

    # One flag at a time, so that a mistake costs only the input that brings it.
    flags: dict[str, list[str]] = {}
    for name in FLAGS:
        text = texts[name]
        if not text:
            continue
        items = _split_items(name, text)
        try:
            parse_options(flags | {name: items}, _LABEL)
        except UsageError as error:
            mistakes[name] = error.problems
        else:
            flags[name] = items
    if "shard" in flags and values.get("command", "run") != "run":
        del flags["shard"]
        mistakes["shard"] = [Problem(f"{_LABEL.format('shard')} is for a matrix's shards", "Remove it from this step")]
    return Inputs(parse_options(flags, _LABEL), url_is_empty, mistakes, **values)


def _read_text(environ: Mapping[str, str], name: str) -> str | None:
    """An input's text, which may be empty. None if it is not set."""
    variable = f"INPUT_{name.upper()}"
    text = None
    # The runner keeps a name's hyphens; a shell in between could pass only underscores.
    for spelling in (variable, variable.replace("-", "_")):
        if not text and spelling in environ:
            text = environ[spelling].strip()
    return text


def _split_items(name: str, text: str) -> list[str]:
    """An input's text as the values that the command line would give its flag."""
    if name == "filter":  # an id may hold a comma
        return text.splitlines()
    if FLAGS[name].shape == "many":
        separator = _BETWEEN_URLS if name.endswith("url") else _BETWEEN_ITEMS
        return [part.strip().removesuffix(",") for part in separator.split(text) if part.strip(" ,\r")]
    if name.endswith("agent"):
        return [re.sub(r"\s*[,\n]\s*", ",", text)]
    return [text]
