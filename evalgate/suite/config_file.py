"""Reads the config file, lays flags and inputs over it, and expands its variables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from evalgate.base.errors import UsageError, suggest
from evalgate.config.error_messages import explain
from evalgate.config.settings import Settings
from evalgate.config.variables import SECTIONS, Expansion
from evalgate.config.yaml_source import Document, Location, read_yaml
from evalgate.suite.schema import Config, EvalConfig
from evalgate.targets import protocols

DEFAULT_TARGET = "default"
_RUN_SETTINGS = ("strict", "concurrency", "timeout", "retries", "repeats", "deadline", "max_calls", "max_cost")


@dataclass(frozen=True)
class ConfigFile:
    """The parts that are valid. With problems, loading goes on only to find the other mistakes too."""

    document: Document
    config: Config
    evals: Mapping[int, EvalConfig]  # by position in the file
    expansion: Expansion
    targets_with_secrets: frozenset[str]
    problems: tuple[str, ...]
    settings_valid: bool  # all but the evals


def read_document(settings: Settings) -> Document:
    path = settings.options.config_path
    if path.name.startswith("promptfooconfig."):
        return _running_promptfoo_on(path)
    if not path.exists() and settings.options.config is None:
        if not path.with_suffix(".yaml").exists():
            advice = "Check out the repository first, name the file with `config`, or create one with `evalgate init`"
            raise UsageError(f"{path}: not found. {advice}.")
        path = path.with_suffix(".yaml")
    document = read_yaml(path)
    if not isinstance(document.value, dict):
        advice = "`evalgate init` writes a start."
        raise UsageError(f"{path}: holds no `target:` and no `evals:`, so nothing would run. {advice}")
    is_promptfoos = "evals" not in document.value and document.value.keys() & {"prompts", "providers"}
    return _running_promptfoo_on(path) if is_promptfoos else document


def _running_promptfoo_on(path: Path) -> Document:
    return Document(path, {"evals": [{"id": "prompts", "promptfoo": path.name}]}, imported=True)


def read_config(document: Document, settings: Settings) -> ConfigFile:
    # An empty block is an absent one. Keys that start `x-` hold anchors.
    raw = {key: value for key, value in document.value.items() if value is not None and not key.startswith("x-")}
    problems = []
    if "target" in raw and "targets" in raw:
        problems.append(f"{document.where(('targets',))}: both `target` and `targets` are set. Keep one.")
    if "targets" not in raw:
        raw.setdefault("target", {})
    if settings.calls_no_agent:
        raw.pop("server", None)
    overrides = dict(_overrides(raw, settings))
    unneeded = ("target", "targets") if settings.calls_no_agent else ()
    expansion = Expansion(document, settings.environ, settings.console.redactor, unneeded)
    for location in overrides:  # first out of the way, so that a variable in it need not be set
        raw = _with(raw, location, None)
    raw |= {key: expansion.expand(raw[key], (key,)) for key in SECTIONS if key in raw}
    for location, value in overrides.items():
        raw = _with(raw, location, value)
    problems += expansion.problems

    evals = {}
    for index, each in enumerate(raw.pop("evals") if isinstance(raw.get("evals"), list) else ()):
        try:
            evals[index] = EvalConfig.model_validate(each)
        except ValidationError as error:
            problems += explain(error, EvalConfig, document, ("evals", index))
    broken: set[str | int] = set()
    try:
        config = Config.model_validate(raw)
    except ValidationError as error:
        problems += explain(error, Config, document)
        broken = {found["loc"][0] for found in error.errors()}
        config = Config.model_validate({key: value for key, value in raw.items() if key not in broken})
    in_targets = (at for at in expansion.secrets_at if at[0] in ("target", "targets"))
    secrets = (str(at[1]) if at[0] == "targets" else DEFAULT_TARGET for at in in_targets)
    return ConfigFile(document, config, evals, expansion, frozenset(secrets), tuple(problems), not broken)


def _with(value: Any, location: Location, new: Any) -> Any:
    """A copy with one value set, or with None removed. Copying keeps YAML aliases apart."""
    if not isinstance(value, dict):
        return value
    key, *deeper = location
    changed = value | {key: _with(value.get(key, {}), tuple(deeper), new) if deeper else new}
    return changed if changed[key] is not None else {name: item for name, item in value.items() if name != key}


def _overrides(raw: dict[str, Any], settings: Settings) -> Iterator[tuple[Location, Any]]:
    options = settings.options
    yield from (((name,), value) for name in _RUN_SETTINGS if (value := getattr(options, name)) is not None)
    if options.foundry_endpoint:
        yield ("foundry", "endpoint"), options.foundry_endpoint
    if options.judge_deployment:
        yield ("foundry", "judge_deployment"), options.judge_deployment

    named = raw["targets"] if isinstance(raw.get("targets"), dict) else {}
    places: dict[str, Location] = {name: ("targets", name) for name in named} or {DEFAULT_TARGET: ("target",)}
    blocks = named or {DEFAULT_TARGET: raw.get("target")}
    at_url, by_name = ([name for name in blocks if _addressed_by(blocks[name]) == key] for key in ("url", "agent"))
    at_url = [name for name in at_url if name in options.target] or at_url
    urls = by_target(options.url, at_url, "url")
    for name in at_url:
        if name in urls or settings.discovering:
            yield (*places[name], "url"), urls.get(name)
    for name, agent in by_target(options.agent.split(",") if options.agent else (), by_name, "agent").items():
        yield (*places[name], "agent"), agent
        yield (*places[name], "model"), None


def _addressed_by(block: Any) -> str | None:
    """Of a target that is not validated yet."""
    protocol = block.get("protocol") if isinstance(block, dict) else None
    return protocols.named(protocol).addressed_by if protocol in protocols.NAMES else "url"


def by_target(values: Sequence[str], targets: list[str], option: str) -> dict[str, str]:
    """Assign an option's values, each bare or `TARGET=VALUE`, to the targets that take it."""
    assigned: dict[str, str] = {}
    wanted = "Foundry" if option.endswith("agent") else "HTTP"
    for value in values:
        name, equals, rest = value.strip().partition("=")
        if not targets:
            advice = "Remove it, or check `protocol`."
            raise UsageError(f"`{option}` was given, but the config has no {wanted} target. {advice}")
        if not equals or "://" in name:
            if len(targets) > 1:
                example = f"{targets[0]}={option.rpartition('-')[2].upper()}"
                several = f"several {wanted} targets ({', '.join(targets)})"
                raise UsageError(f"`{option}` must name one of {several}, as in `{example}`.")
            name, rest = targets[0], value
        if name.strip() not in targets:
            raise UsageError(f"`{option}` names `{name}`, which is no {wanted} target. {suggest(name, targets)}")
        if name.strip() in assigned or not rest.strip():
            found = "two values" if rest.strip() else "an empty value"
            raise UsageError(f"`{option}` gives target `{name}` {found}. Give it one.")
        assigned[name.strip()] = rest.strip()
    return assigned
