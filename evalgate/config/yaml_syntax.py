"""YAML text to nodes, and what to tell the author of a line that YAML cannot read."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import Node
from ruamel.yaml.scanner import Scanner

from evalgate.base import limits
from evalgate.base.errors import Problem

# YAML 1.2 reads these as text, but ruamel.yaml as line breaks, so they pass through it as non-characters.
_DISGUISED = str.maketrans("\x85\u2028\u2029", "\ufdd0\ufdd1\ufdd2")
_REVEALED = {disguise: character for character, disguise in _DISGUISED.items()}

_QUOTED = re.compile(r"""(?<![^\s\[{,])(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')(?=\s*(?:[,\]}]|#|$))""")
_ENTRY = re.compile(r"\s*(?:- +)*(?:([\w.-]+):\s+)?(.*?)(?:\s+#.*)?\s*")
_IN_BRACKETS = re.compile(
    r"(?:([\w.-]+): +)?([^\s,:\[\]{}][^,:\[\]{}]*?)??(\$?\{\{.*?\}\}|\$\{.*?\}|>=? *[-0-9.]+)[^,\]}]*"
)
_SPECIAL_START = re.compile(r"\{[{%]|>=?\s*[-0-9.]+$")
MARKDOWN_FENCE = Problem("this line is a Markdown code fence", "Remove it, and the one that closes it")
_LONGEST_LINE = 2000  # no more of a line is searched for a cause


class _Scanner(Scanner):
    """YAML 1.2 allows a tab wherever it does not indent; ruamel.yaml allows one only in quotes and brackets."""

    def scan_to_next_token(self) -> Any:
        super().scan_to_next_token()
        reader = self.reader
        while reader.peek() == "\t":
            indents = not reader.buffer[reader.pointer - reader.column : reader.pointer].strip()
            blanks = self._count_blanks()
            if indents and reader.peek(blanks) not in "#\n\0":
                return
            reader.forward(blanks)
            super().scan_to_next_token()

    def scan_plain_spaces(self, indent: Any, start_mark: Any) -> Any:
        blanks = self.reader.prefix(self._count_blanks())
        self.reader.forward(len(blanks))
        if self.reader.peek() == "\n":
            return super().scan_plain_spaces(indent, start_mark)
        return [blanks] if blanks else []

    def fetch_flow_collection_start(self, TokenClass: Any, to_push: Any) -> None:
        if self.flow_level > limits.NESTING:  # at once: each further bracket takes longer than the last
            raise RecursionError
        super().fetch_flow_collection_start(TokenClass, to_push)

    def _count_blanks(self) -> int:
        length = 0
        while self.reader.peek(length) in " \t":
            length += 1
        return length


def compose(text: str) -> list[Node]:
    """The documents that are not empty. Lines must end in a line feed."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Scanner = _Scanner
    with warnings.catch_warnings(action="ignore"):  # of an anchor set twice, which YAML allows
        return [node for node in yaml.compose_all(text.translate(_DISGUISED)) if node.value != ""]


def text_of(node: Node) -> str:
    text = str(node.value)
    if text.isascii():
        return text
    # JSON, which is YAML too, escapes an emoji as two halves.
    return text.translate(_REVEALED).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def needs_quotes(line: str, *, quoting: bool) -> Problem | None:
    """The problem of a value that starts `{{` or `>=`, or that holds either or a variable inside brackets."""
    key, value = _key_and_value(line)
    if not _SPECIAL_START.match(value):
        if not value.startswith(("[", "{")):
            return None
        inner = _IN_BRACKETS.search(_QUOTED.sub("[]", value[1:]))
        if not inner:
            return None
        key = inner[1]
        value = inner[0].strip()
        if key:
            value = value.partition(":")[2].strip()
    if not quoting:
        return Problem("YAML cannot read a value on this line without quotes", "Put it in single quotes")
    corrected = _in_quotes(value)
    if key:
        corrected = f"{key}: {corrected}"
    return Problem(f"YAML cannot read `{value}` without quotes", f"Write `{corrected}`")


def _in_quotes(value: str) -> str:
    if '"' in value or "\\" in value:
        return "'" + value.replace("'", "''") + "'"
    return f'"{value}"'


def diagnose(error: MarkedYAMLError, lines: Sequence[str], *, quoting: bool) -> tuple[int, Problem]:
    """The line of the mistake, counted from 0, and what is wrong there."""
    for number, line in enumerate(lines):
        if line.startswith("<<<<<<< "):
            return number, Problem("a merge conflict starts here", "Resolve it")

    stopped_at = 0
    if error.problem_mark:
        stopped_at = min(error.problem_mark.line, len(lines) - 1)
    opened_at = stopped_at
    if error.context_mark:
        opened_at = min(error.context_mark.line, stopped_at)
    complaint = str(error.problem)
    context = str(error.context)
    in_brackets = "flow" in context

    is_bad_escape = "escape" in complaint + context or "hexdecimal" in complaint  # as ruamel.yaml spells it
    if "quoted scalar" in context and not is_bad_escape:
        return opened_at, Problem("a quote that opens here is never closed", "Close it")
    if problem := needs_quotes(lines[stopped_at], quoting=quoting):
        return stopped_at, problem
    if in_brackets and (problem := needs_quotes(lines[opened_at], quoting=quoting)):
        return opened_at, problem
    for number in (stopped_at, max(stopped_at - 1, 0)):
        if re.search(r"^[ -]*\xa0|:\xa0", lines[number]):
            return number, Problem("this line has a no-break space, as text from a web page may", "Use plain spaces")
    if in_brackets:
        advice = "Close it, and quote each value that holds `,:[]{}`"
        return opened_at, Problem("a bracket that opens here is not closed", advice)
    return stopped_at, _diagnose_line(lines[stopped_at], complaint, context)


def _diagnose_line(line: str, complaint: str, context: str) -> Problem:
    """`complaint` and `context` are ruamel.yaml's words for the mistake."""
    key, value = _key_and_value(line)
    subject = f"the value of `{key}`" if key else "this value"
    if re.match(r" *\t", line):
        return Problem("this line is indented with a tab, which YAML forbids", "Use spaces")
    if line.startswith("```"):
        return MARKDOWN_FENCE
    if "double-quoted scalar" in context:
        return Problem("in double quotes, `\\` starts an escape", f"Put {subject} in single quotes")
    if "undefined alias" in complaint:
        advice = f"If it is text, put {subject} in single quotes"
        return Problem("`*` starts an alias, but no `&` above has its name", advice)
    if value.startswith(("'", '"')) and not _QUOTED.fullmatch(value):
        advice = "Put all of it in single quotes, and write `'` as `''`"
        return Problem(f"{subject} goes on after its closing quote", advice)
    if re.match(r"[@`%,\]}]|[|>](?![-+0-9]{0,2}$)|[-?] |\[.*[^\]]$|\{.*[^}]$", value):
        return Problem(f"{subject} starts with `{value[0]}`, which has a meaning in YAML", "Put it in single quotes")
    if key and "mapping values" in complaint and re.match(r"""[^'"\[{].*:(\s|$)""", value):
        return Problem(f"{subject} holds a colon, which starts a mapping", "Put it in quotes")
    advice = (
        "Line up the keys of one mapping, and put `: ` after each, also on the line above. "
        "If a quote above is left open, close it"
    )
    return Problem("this is not valid YAML", advice)


def _key_and_value(line: str) -> tuple[str | None, str]:
    match = _ENTRY.fullmatch(line[:_LONGEST_LINE])
    if not match:
        return None, ""
    return match[1], match[2]
