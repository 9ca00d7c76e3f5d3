"""A target with its address settled."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from evalgate.base.json_values import digest_of
from evalgate.base.records import TargetInfo, Turn
from evalgate.base.redaction import Redactor
from evalgate.config.columns import column_key, row_digest
from evalgate.targets import protocols
from evalgate.targets.agent import AgentProtocol, CaseInputs
from evalgate.targets.config import OPERATIONAL, TargetConfig
from evalgate.targets.thinking import with_thinking_settled


@dataclass(frozen=True)
class Target:
    name: str
    config: TargetConfig
    holds_secrets: bool = False
    variables: str = ""  # the digest of its masked values that are settings, not credentials
    folder: Path = Path()  # of the config that it is from
    at_commit: str | None = None  # for one that `baseline-ref` gave, with that commit's own settings and files
    stands_in_for: str | None = None  # the tools of a config that needs no target; it may give them a URL

    @cached_property
    def protocol(self) -> AgentProtocol:
        return protocols.named(self.config.protocol)(self.config)

    @cached_property
    def row_columns(self) -> set[str]:
        return self.protocol.row_columns(self.folder)

    @cached_property
    def sends_system(self) -> bool:
        return self.protocol.sends_system()

    @property
    def in_cloud(self) -> bool:
        return self.config.execution == "cloud"

    def changed(self, **settings: object) -> "Target":
        return replace(self, config=self.config.model_copy(update=settings))

    def inputs_digest(self, case: CaseInputs, tool_results: Mapping[str, Any], *, after_reset: bool = False) -> str:
        """Of all that one turn sends beside its message, so that a stored turn can be known for the same."""
        system = (case.system or self.config.system) if self.sends_system else None
        sent = self.row_columns
        if self.protocol.hands_over_row and sent:  # an edited expected value must leave a stored answer usable
            checked = set(map(column_key, case.checked_columns))
            sent = {column for column in case.row if column_key(column) not in checked}
        columns = row_digest(case.row, sent) if sent else None
        inputs: list[object] = [system, columns, tool_results or None, after_reset]
        inputs += [case.history, case.simulation] if case.history or case.simulation else []
        return digest_of(inputs)[:16] if any(inputs) else ""

    def as_recorded(self, turn: Turn, case: CaseInputs, results: Mapping[str, Any], *, after_reset: bool) -> Turn:
        """A turn as checks and records see it. `results` are those that its tools were given."""
        digest = self.inputs_digest(case, results, after_reset=after_reset)
        return with_thinking_settled(turn.model_copy(update={"inputs_digest": digest}), self.config.strip_thinking)

    def is_same_as(self, other: "Target") -> bool:
        """Whether both are one deployment under the same settings."""
        settings = [each.config.model_dump(exclude=OPERATIONAL | {"url"}) for each in (self, other)]
        return settings[0] == settings[1] and self.protocol.address() == other.protocol.address()

    def info(self, redactor: Redactor) -> TargetInfo:
        config = self.config
        location, parts = self.protocol.location() or self.stands_in_for or "", urlsplit(config.url or "")
        # Without defaults, so that a key added by a later release leaves the digest as it was.
        settings = config.model_dump(exclude=OPERATIONAL, exclude_defaults=True)
        return TargetInfo(
            name=self.name,
            protocol=self.stands_in_for or config.protocol,
            location=redactor.text(f"{location} at {self.at_commit[:7]}" if self.at_commit else location),
            url=redactor.text(f"{parts.scheme}://{location}{parts.path}") if config.url else None,
            model=redactor.value(config.model),
            digest=digest_of(redactor.value(settings))[:16],
            latency_source="foundry" if self.in_cloud else "client",
            calls_agent=self.protocol.calls_agent,
            variables_digest=self.variables,
        )
