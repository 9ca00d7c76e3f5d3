"""Reads the config file, lays flags and inputs over it, and expands its variables."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from evalgate.base.errors import Problem, UsageError, suggest
from evalgate.base.frozen import frozen
from evalgate.config.error_messages import explain
from evalgate.config.options import DEFAULT_CONFIG, Options
from evalgate.config.runtime import Machine
from evalgate.config.variables import SECTIONS, Expansion
from evalgate.config.yaml_source import Document, Location, read_yaml
from evalgate.suite.schema import Config, EvalConfig
from evalgate.targets import protocols

DEFAULT_TARGET = "default"
_RUN_SETTINGS = ("strict", "concurrency", "timeout", "retries", "repeats", "deadline", "max_calls", "max_cost")


@frozen
class ConfigFile:
    """The parts of a config that are valid. With problems, loading goes on only to find the other mistakes too."""

    document: Document
    config: Config
    evals: Mapping[int, EvalConfig]  # by position in the file
    expansion: Expansion
    targets_with_secrets: frozenset[str]
    problems: tuple[Problem, ...]
    settings_valid: bool  # all but the evals
    calls_agent: bool  # if False, the run needs no agent's URL, key or files
    awaits_preview: bool  # the action finds the URL, and the config's must not stand in for it


def read_document(named: Path | None) -> Document:
    path = named or DEFAULT_CONFIG
    if path.name.startswith("promptfooconfig."):
        return _running_promptfoo_on(path)
    if not path.exists() and named is None:
        if not path.with_suffix(".yaml").exists():
            advice = "Check out the repository first, name the file with `config`, or create one with `evalgate init`"
            raise UsageError("not found", advice, where=path)
        path = path.with_suffix(".yaml")
    document = read_yaml(path)
    if not isinstance(document.value, dict):
        advice = "`evalgate init` writes a start"
        raise UsageError("holds no `target:` and no `evals:`, so nothing would run", advice, where=path)
    keys = document.value.keys()
    if "evals" not in keys and ("prompts" in keys or "providers" in keys):
        return _running_promptfoo_on(path)
    return document


def _running_promptfoo_on(path: Path) -> Document:
    """A config of ours whose one eval is this promptfoo config."""
    folder, working = path.parent.resolve(), _where_promptfoo_runs(path.parent.resolve())
    eval_ = {"id": "prompts", "promptfoo": os.path.relpath(folder / path.name, working)}
    if working != folder:
        eval_["working_directory"] = os.path.relpath(working, folder)
    return Document(path, {"evals": [eval_]}, imported=True)


def _where_promptfoo_runs(folder: Path) -> Path:
    """In the current folder, as `promptfoo eval -c` does, unless the config lies in a project further down."""
    current = Path.cwd()
    if not folder.is_relative_to(current):
        return folder
    while folder != current and not any((folder / name).exists() for name in (".env", "node_modules", ".git")):
        folder = folder.parent
    return folder


def read_config(
    document: Document, options: Options, machine: Machine, *, calls_agent: bool, awaits_preview: bool
) -> ConfigFile:
    # An empty block is an absent one. Keys that start `x-` hold anchors.
    raw = {key: value for key, value in document.value.items() if value is not None and not key.startswith("x-")}
    problems: list[Problem] = []
    if "target" in raw and "targets" in raw:
        problems.append(Problem("both `target` and `targets` are set", "Keep one", document.where(("targets",))))
    if "targets" not in raw:
        raw.setdefault("target", {})
    if not calls_agent:
        raw.pop("server", None)
    overrides = dict(_overrides(raw, options, awaits_preview=awaits_preview))
    unneeded = () if calls_agent else ("target", "targets")
    expansion = Expansion(document, machine.environ, machine.console.redactor, unneeded)
    for location in overrides:  # first out of the way, so that a variable in it need not be set
        raw = _with_value(raw, location, None)
    raw |= {key: expansion.expand(raw[key], (key,)) for key in SECTIONS if key in raw}
    for location, value in overrides.items():
        raw = _with_value(raw, location, value)
    problems += expansion.problems

    evals = {}
    if isinstance(raw.get("evals"), list):
        for index, raw_eval in enumerate(raw.pop("evals")):
            try:
                evals[index] = EvalConfig.model_validate(raw_eval)
            except ValidationError as error:
                problems += explain(error, EvalConfig, document, ("evals", index))
    broken: set[str | int] = set()
    try:
        config = Config.model_validate(raw)
    except ValidationError as error:
        problems += explain(error, Config, document)
        broken = {details["loc"][0] for details in error.errors()}
        config = Config.model_validate({key: value for key, value in raw.items() if key not in broken})
    return ConfigFile(
        document=document,
        config=config,
        evals=evals,
        expansion=expansion,
        targets_with_secrets=_targets_with_secrets(expansion),
        problems=tuple(problems),
        settings_valid=not broken,
        calls_agent=calls_agent,
        awaits_preview=awaits_preview,
    )


def _targets_with_secrets(expansion: Expansion) -> frozenset[str]:
    names = set()
    for location in expansion.secrets_at:
        depth = 1 if location[0] == "target" else 2
        if location[depth : depth + 1] == ("traces",):  # those go to the store of traces alone
            continue
        if location[0] == "target":
            names.add(DEFAULT_TARGET)
        elif location[0] == "targets":
            names.add(str(location[1]))
    return frozenset(names)


def _with_value(block: Any, location: Location, value: Any) -> Any:
    """A copy of the block with one value set, or removed if it is None. Copying keeps YAML aliases apart."""
    if not isinstance(block, dict):
        return block
    key, *deeper = location
    if deeper:
        value = _with_value(block.get(key, {}), tuple(deeper), value)
    changed = block | {key: value}
    if value is None:
        del changed[key]
    return changed


def _overrides(raw: dict[str, Any], options: Options, *, awaits_preview: bool) -> Iterator[tuple[Location, Any]]:
    """What the flags and inputs set in the config, and where. None removes a value."""
    for name in _RUN_SETTINGS:
        value = getattr(options, name)
        if value is not None:
            yield (name,), value
    if options.foundry_endpoint:
        yield ("foundry", "endpoint"), options.foundry_endpoint
    if options.judge_deployment:
        yield ("foundry", "judge_deployment"), options.judge_deployment

    locations: dict[str, Location]
    if isinstance(raw.get("targets"), dict) and raw["targets"]:
        blocks = raw["targets"]
        locations = {name: ("targets", name) for name in blocks}
    else:
        blocks = {DEFAULT_TARGET: raw.get("target")}
        locations = {DEFAULT_TARGET: ("target",)}

    url_targets = [name for name in blocks if _addressed_by(blocks[name]) == "url"]
    url_targets = [name for name in url_targets if name in options.target] or url_targets
    urls = by_target(options.url, url_targets, "url")
    for name in url_targets:
        if name in urls or awaits_preview:
            yield (*locations[name], "url"), urls.get(name)

    if options.agent:
        agent_targets = [name for name in blocks if _addressed_by(blocks[name]) == "agent"]
        for name, agent in by_target(options.agent.split(","), agent_targets, "agent").items():
            yield (*locations[name], "agent"), agent
            yield (*locations[name], "model"), None


def _addressed_by(block: Any) -> str | None:
    """How a target that is not validated yet is addressed. Without a known protocol, it is by its URL."""
    if isinstance(block, dict) and block.get("protocol") in protocols.NAMES:
        return protocols.protocol_class(block["protocol"]).addressed_by
    return "url"


def by_target(values: Sequence[str], targets: list[str], option: str) -> dict[str, str]:
    """Assign an option's values, each bare or `TARGET=VALUE`, to the targets that take it."""
    kind = "Foundry" if option.endswith("agent") else "HTTP"
    if values and not targets:
        raise UsageError(f"`{option}` was given, but the config has no {kind} target", "Remove it, or check `protocol`")
    assigned: dict[str, str] = {}
    for written in values:
        name, equals, value = written.strip().partition("=")
        is_bare = not equals or "://" in name
        if is_bare:
            if len(targets) > 1:
                example = f"{targets[0]}={option.rpartition('-')[2].upper()}"
                several = f"several {kind} targets ({', '.join(targets)})"
                raise UsageError(f"`{option}` must name one of {several}, as in `{example}`")
            name = targets[0]
            value = written
        target = name.strip()
        if target not in targets:
            raise UsageError(f"`{option}` names `{name}`, which is no {kind} target", suggest(name, targets))
        if not value.strip():
            raise UsageError(f"`{option}` gives target `{name}` an empty value", "Give it one")
        if target in assigned:
            raise UsageError(f"`{option}` gives target `{name}` two values", "Give it one")
        assigned[target] = value.strip()
    return assigned
