"""Finds an evaluator's inputs: in the check, in the agent's answer, or in the dataset's row."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from evalgate.base.json_values import as_text, is_blank, parse_json
from evalgate.base.records import ToolCall, Turn
from evalgate.checks.check import Check, Transcript, Ungradable
from evalgate.foundry.catalog import GROUNDED_IN_TOOLS, Evaluator
from evalgate.run.plan import Job

_LISTS = ("tool_definitions", "tool_calls", "expected_actions")
_WHERE_FROM = {"ground_truth": "a `ground_truth` or `expected` column", "context": "a `context` column"}


@dataclass(frozen=True, slots=True)
class Source:
    """A column of the row that Foundry is sent or, with `sample`, a part of the answer that Foundry collects."""

    name: str
    value: Any = None
    sample: bool = False

    @property
    def reference(self) -> str:
        return f"{{{{{'sample' if self.sample else 'item'}.{self.name}}}}}"


@dataclass(frozen=True)
class EvaluatorInputs:
    """What there is to score on one turn."""

    job: Job
    transcript: Transcript  # with no turns in a cloud run, where Foundry calls the agent
    turn: int
    agent_tools: Sequence[Any] = ()  # the functions in a Foundry agent's definition

    @property
    def turns(self) -> Sequence[Turn]:
        return self.transcript.turns

    def is_conversation(self, check: Check) -> bool:
        return check.spec.scope == "conversation" and len(self.turns) > 1

    def sources(self, check: Check, evaluator: Evaluator, label: str) -> dict[str, Source]:
        """By the evaluator's input. Raises Ungradable if one that it needs is not there."""
        own = {
            name: Source(re.sub(r"\W", "_", f"{label}_{name}"), _shaped(name, value))
            for name, value in (check.inputs or {}).items()
            if not is_blank(value)
        }
        if self.is_conversation(check):
            whole = {"messages": Source("messages", list(self._history(len(self.turns))))}
            tools = "tool_definitions" in evaluator.optional and self._column("tool_definitions")
            return whole | ({"tool_definitions": tools} if tools else {}) | own
        if evaluator.name == "groundedness" and not (own.get("context") or self._context()):
            evaluator = GROUNDED_IN_TOOLS if self._reports_tools and self._tools(own) else evaluator
        found = {name: self._standard(name, evaluator) for name in (*evaluator.required, *evaluator.optional)}
        sources = {name: source for name, source in found.items() if source} | own
        if "tool_definitions" in evaluator.required and (tools := self._tools(own)):
            sources["tool_definitions"] = tools
        for name in evaluator.required:
            if name not in sources:
                column = _WHERE_FROM.get(name, f"a `{name}` column")
                advice = f"Fill in {column}, or set `inputs: {{{name}: ...}}`"
                raise Ungradable(f"`{evaluator.name}` needs `{name}`. {advice}")
        return sources

    def _standard(self, name: str, evaluator: Evaluator) -> Source | None:
        traced = evaluator.reads != "text"
        if name == "query":
            return self._query(traced)
        if name in ("response", "actions"):
            return self._response(traced)
        if name == "tool_calls":  # always the agent's: a column of that name holds the calls that were expected
            return self._calls()
        if name == "context":
            return self._context()
        return self._column(name, "expected") if name == "ground_truth" else self._column(name)

    @property
    def _reports_tools(self) -> bool:
        return self.turns[self.turn].tool_calls is not None if self.turns else bool(self.job.target.config.agent)

    def _query(self, traced: bool) -> Source:
        message = self.job.case.steps[self.turn].message
        if traced and self.turns and (self.turn or self.job.case.system):
            return Source("query_messages", [*self._history(self.turn), _said("user", message)])
        return Source("query", message)

    def _response(self, traced: bool) -> Source:
        if not self.turns:
            return Source("output_items" if traced and self._reports_tools else "output_text", sample=True)
        turn = self.turns[self.turn]
        return Source("response_messages", list(_trace(turn, self.turn))) if traced else Source("response", turn.reply)

    def _calls(self) -> Source | None:
        if not self._reports_tools:
            return None
        if not self.turns:
            return Source("tool_calls", sample=True)
        return Source("tool_calls", [part for part, _ in _call_parts(self.turns[self.turn], self.turn)])

    def _context(self) -> Source | None:
        retrieved = self.turns[self.turn].context if self.turns else None
        return Source("context", _shaped("context", retrieved)) if retrieved else self._column("context")

    def _tools(self, own: dict[str, Source]) -> Source | None:
        if given := own.get("tool_definitions") or self._column("tool_definitions"):
            return given
        if not self.turns:
            return Source("tool_definitions", sample=True) if self._reports_tools else None
        return Source("tool_definitions", list(self.agent_tools)) if self.agent_tools else None

    def _column(self, name: str, *aliases: str) -> Source | None:
        values = (self.transcript.row.get(column) for column in (name, *aliases))
        return next((Source(name, _shaped(name, value)) for value in values if not is_blank(value)), None)

    def _history(self, turns: int) -> Iterator[dict[str, Any]]:
        if system := self.transcript.system:
            yield {"role": "system", "content": system}
        for number, turn in enumerate(self.turns[:turns]):
            yield _said("user", turn.message)
            yield from _trace(turn, number)


def _shaped(name: str, value: Any) -> Any:
    """Evaluators refuse a list in a string, and anything but text as `context`."""
    if name in _LISTS and isinstance(value, str):
        with suppress(ValueError):  # the service says what is wrong with it
            value = parse_json(value)
    if name == "tool_definitions" and isinstance(value, list | dict):
        tools = value if isinstance(value, list) else [value]
        return [tool.get("function", tool) if isinstance(tool, dict) else tool for tool in tools]
    if name == "context" and isinstance(value, list):
        return "\n\n".join(map(as_text, value))
    return as_text(value) if name in ("context", "ground_truth") else value


def _said(role: str, text: str) -> dict[str, Any]:
    return {"role": role, "content": [{"type": "text", "text": text}]}


def _call_parts(turn: Turn, number: int) -> Iterator[tuple[dict[str, Any], ToolCall]]:
    for position, call in enumerate(turn.tool_calls or ()):
        call_id = call.id or f"call_{number}_{position}"
        arguments = call.arguments if isinstance(call.arguments, dict) else {"input": call.arguments}
        yield {"type": "tool_call", "tool_call_id": call_id, "name": call.name, "arguments": arguments}, call


def _trace(turn: Turn, number: int) -> Iterator[dict[str, Any]]:
    for part, call in _call_parts(turn, number):
        yield {"role": "assistant", "content": [part]}
        if call.result is not None:
            result = {"type": "tool_result", "tool_result": call.result}
            yield {"role": "tool", "tool_call_id": part["tool_call_id"], "content": [result]}
    if turn.reply or not turn.tool_calls:
        yield _said("assistant", turn.reply)
