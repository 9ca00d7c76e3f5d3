"""The settings of a promptfoo config that evalgate's own flags and gate would otherwise override in silence."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.base.frozen import frozen
from evalgate.config.yaml_source import read_yaml

_DECLARATIVE = (".yaml", ".yml", ".json")


@frozen
class Settings:
    output_paths: tuple[str, ...] = ()
    has_unread_output_path: bool = False  # code or a template computes it
    env_files: tuple[Path, ...] = ()


def read_settings(config: Path) -> Settings:
    """Mistakes in the config are promptfoo's to report."""
    if config.suffix in _DECLARATIVE:
        with suppress(UsageError, AttributeError):
            return _declared_settings(read_yaml(config).value, config.parent)
    with suppress(OSError):
        return Settings(has_unread_output_path=b"outputPath" in config.read_bytes())
    return Settings()


def _declared_settings(config: Mapping[str, Any], folder: Path) -> Settings:
    outputs = _texts(config.get("outputPath"))
    plain_outputs = [path for path in outputs if "{{" not in path]
    options = config.get("commandLineOptions") or {}
    return Settings(
        output_paths=tuple(plain_outputs),
        has_unread_output_path=plain_outputs != outputs,
        env_files=tuple(folder / path for path in _texts(options.get("envPath"))),
    )


def _texts(value: object) -> list[str]:
    """Of a key that takes one text or a list."""
    values = value if isinstance(value, list) else [value]
    return [text for text in values if text and isinstance(text, str)]


def pass_rate_warning(percent: str) -> str:
    share = "a share from 0 to 1"
    with suppress(ValueError):
        share = f"{float(percent) / 100:g}"
    return f"`PROMPTFOO_PASS_RATE_THRESHOLD` has no effect here. In its place, set `gate.min_pass_rate` to {share}."
