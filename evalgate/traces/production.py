"""A trace from production as a turn. No run sent its message or saw its reply, so both come from its spans."""

from dataclasses import replace

from evalgate.base.json_values import as_text
from evalgate.base.records import Turn
from evalgate.targets.protocols.recorded import UNKNOWN_INPUT
from evalgate.traces.operations import Operation
from evalgate.traces.reader import OUTPUT_TOOL, read_trace, with_evidence
from evalgate.traces.tree import Tree

_NO_MESSAGE = "the trace does not show what the user said. It is cut, or was recorded without content"


def turn_in(tree: Tree, trace_id: str) -> Turn:
    parent_id = _callers_span(tree)
    outermost = [model for model in tree.model_calls if _is_outermost(model, tree, parent_id)]
    for model in outermost or tree.model_calls:
        said = [message.text for message in model.inputs if message.is_from_user and message.text.strip()]
        if said:
            turn = Turn(message=said[-1], reply=_reply(outermost))
            return with_evidence(turn, read_trace(tree, parent_id, turn), trace_id)
    turn = Turn(message=UNKNOWN_INPUT)
    return with_evidence(turn, replace(read_trace(tree, parent_id, turn), gap=_NO_MESSAGE), trace_id)


def _callers_span(tree: Tree) -> str:
    """The span that the trace hangs from, if it began in a service that is not in the file."""
    first = next((operation for operation in tree.operations if operation.parent_id not in tree.by_id), None)
    if first is None or any(not operation.parent_id for operation in tree.operations):
        return ""
    return first.parent_id


def _is_outermost(model: Operation, tree: Tree, parent_id: str) -> bool:
    """A model call whose ancestors are missing may be a sub-agent's."""
    return not tree.is_inside_tool(model) and tree.root_of(model).parent_id in ("", parent_id)


def _reply(outermost: list[Operation]) -> str:
    """Empty if the trace ends before the answer."""
    if not outermost:
        return ""
    last = outermost[-1]
    for call in last.requests:
        if call.name.startswith(OUTPUT_TOOL):
            return as_text(call.arguments)
    return "" if last.requests else last.text
