"""A target whose address is resolved: what identifies it, and how its turns are prepared for checks and records."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from evalgate.base.attachments import Files, identities, infos
from evalgate.base.errors import Problem
from evalgate.base.frozen import frozen
from evalgate.base.json_values import digest_of
from evalgate.base.records import TargetInfo, Turn
from evalgate.base.redaction import Redactor
from evalgate.base.tree import Tree
from evalgate.config.columns import WHOLE_ROW, Columns, column_key, row_digest
from evalgate.targets import protocols
from evalgate.targets.agent import AgentProtocol, CaseInputs, TargetProtocol
from evalgate.targets.config import OPERATIONAL, TargetConfig
from evalgate.targets.content import is_unfinished_thinking, without_thinking

# How a warning ends in turns that earlier releases stored.
_THINKING_WAS_KEPT = (
    "block, which checks read as part of the answer. "
    "Set `strip_thinking: true` on the target to remove it, or `false` to keep it."
)


@frozen
class Target:
    name: str
    config: TargetConfig
    holds_secrets: bool = False
    variables: str = ""  # the digest of its masked values that are settings, not credentials
    folder: Path = Path()  # of the config that it is from
    tree: Tree | None = None  # for one that `baseline-ref` gave, with that commit's own settings and files
    answered_as: TargetInfo | None = None  # what it was when it gave the stored answers that stand in for it
    placeholder_for_tools: str | None = None  # the tools of a config that needs no target; it may give them a URL

    @cached_property
    def protocol(self) -> TargetProtocol:
        return protocols.protocol_class(self.config.protocol)(self.config)

    @property
    def calls_agent(self) -> bool:
        """False if its answers are a dataset's."""
        return isinstance(self.protocol, AgentProtocol)

    @cached_property
    def row_columns(self) -> set[str]:
        return self.protocol.row_columns(self.folder)

    @cached_property
    def sends_system(self) -> bool:
        return self.protocol.sends_system()

    @property
    def in_cloud(self) -> bool:
        return self.config.execution == "cloud"

    def unseen_calls(self) -> Problem | None:
        """What its protocol leaves out, unless traces show it."""
        if self.config.traces:
            return None
        return self.protocol.unseen_calls()

    @cached_property
    def _why_no_files(self) -> Problem | None:
        return self.protocol.why_no_files(self.folder)

    def why_unsendable(self, files: Files, row: Columns) -> Problem | None:
        """What keeps these files from reaching the agent with one message."""
        return self._why_no_files or self.protocol.why_unsendable(files, row)

    def changed(self, **settings: object) -> "Target":
        return replace(self, config=self.config.model_copy(update=settings))

    def inputs_digest(
        self, case: CaseInputs, tool_results: Mapping[str, Any], files: Files = (), *, after_reset: bool = False
    ) -> str:
        """A digest of all that one turn sends beside its message, to tell whether a stored turn was sent the same."""
        system = None
        if self.sends_system:
            system = case.system or self.config.system
        inputs: list[object] = [system, self._sent_columns_digest(case), tool_results or None, after_reset]
        if case.history or case.simulation:
            inputs += [case.history, case.simulation]
        if files or case.history_files:
            earlier = {index: identities(of_message) for index, of_message in (case.history_files or {}).items()}
            inputs += [earlier, identities(files)]
        if not any(inputs):
            return ""
        return digest_of(inputs)[:16]

    def _sent_columns_digest(self, case: CaseInputs) -> str | None:
        columns = {column for column in self.row_columns if column == WHOLE_ROW or column in case.row}
        if self.protocol.hands_over_row and columns:  # an edited expected value must leave a stored answer usable
            checked = {column_key(column) for column in case.checked_columns}
            columns = {column for column in case.row if column_key(column) not in checked}
        if not columns:
            return None
        return row_digest(case.row, columns)

    def as_recorded(
        self, turn: Turn, case: CaseInputs, results: Mapping[str, Any], files: Files = (), *, after_reset: bool
    ) -> Turn:
        """A turn as checks and records see it. `results` are those that its tools were given."""
        digest = self.inputs_digest(case, results, files, after_reset=after_reset)
        turn = turn.model_copy(update={"inputs_digest": digest, "files": infos(files)})
        return _apply_strip_thinking(turn, self.config.strip_thinking)

    def is_same_as(self, other: "Target") -> bool:
        """Whether both are one deployment under the same settings."""
        ignored = OPERATIONAL | {"url", "traces"}
        if self.config.model_dump(exclude=ignored) != other.config.model_dump(exclude=ignored):
            return False
        return self.protocol.address() == other.protocol.address()

    def info(self, redactor: Redactor) -> TargetInfo:
        """The target as records and outputs describe it."""
        if self.answered_as:
            return self.answered_as
        config = self.config
        location = self.protocol.location() or self.placeholder_for_tools or ""
        url = None
        if config.url:
            parts = urlsplit(config.url)
            url = redactor.text(f"{parts.scheme}://{location}{parts.path}")
        if self.tree:
            location = f"{location} at {self.tree.commit[:7]}"
        latency_source: Literal["foundry", "client"] = "foundry" if self.in_cloud else "client"
        # Without defaults, so that a key added by a later release leaves the digest as it was.
        settings = config.model_dump(exclude=OPERATIONAL, exclude_defaults=True)
        return TargetInfo(
            name=self.name,
            protocol=self.placeholder_for_tools or config.protocol,
            location=redactor.text(location),
            url=url,
            model=redactor.value(config.model),
            digest=digest_of(redactor.value(settings))[:16],
            latency_source=latency_source,
            calls_agent=self.calls_agent,
            variables_digest=self.variables,
        )


def _apply_strip_thinking(turn: Turn, strip: bool | None) -> Turn:
    if strip is False:
        return turn
    reply = without_thinking(turn.reply)
    if reply == turn.reply:
        return turn
    # With nothing to explain the silence, the answer may be inside the thinking.
    only_called_tools = bool(turn.tool_calls) and not is_unfinished_thinking(turn.reply)
    is_unread = not (reply or only_called_tools or turn.cut_short)
    return turn.model_copy(update={"reply": reply, "raw_reply": turn.reply, "reply_unread": is_unread})


def undo_strip_thinking(turn: Turn) -> Turn:
    """A stored turn with the effect of `strip_thinking` undone, so that this run's setting can be applied."""
    warnings = tuple(warning for warning in turn.warnings if not warning.endswith(_THINKING_WAS_KEPT))
    if turn.raw_reply:
        turn = turn.model_copy(update={"reply": turn.raw_reply, "raw_reply": None, "reply_unread": False})
    return turn.model_copy(update={"warnings": warnings})
