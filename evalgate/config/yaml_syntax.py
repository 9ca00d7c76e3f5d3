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

# YAML 1.2 reads these as text, but ruamel.yaml as line breaks, so they pass through it as non-characters.
_DISGUISED = str.maketrans("\x85\u2028\u2029", "\ufdd0\ufdd1\ufdd2")
_REVEALED = {disguise: character for character, disguise in _DISGUISED.items()}

_QUOTED = re.compile(r"""(?<![^\s\[{,])(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')(?=\s*(?:[,\]}]|#|$))""")
_ENTRY = re.compile(r"\s*(?:- +)*(?:([\w.-]+):\s+)?(.*?)(?:\s+#.*)?\s*")
_IN_BRACKETS = re.compile(
    r"(?:([\w.-]+): +)?([^\s,:\[\]{}][^,:\[\]{}]*?)??(\$?\{\{.*?\}\}|\$\{.*?\}|>=? *[-0-9.]+)[^,\]}]*"
)
_SPECIAL_START = re.compile(r"\{[{%]|>=?\s*[-0-9.]+$")
MARKDOWN_FENCE = "this line is a Markdown code fence. Remove it, and the one that closes it."
_LONGEST_LINE = 2000  # that is searched for a cause


class _Scanner(Scanner):
    """YAML 1.2 allows a tab wherever it does not indent; ruamel.yaml allows one only in quotes and brackets."""

    def scan_to_next_token(self) -> Any:
        super().scan_to_next_token()
        reader = self.reader
        while reader.peek() == "\t":
            indents = not reader.buffer[reader.pointer - reader.column : reader.pointer].strip()
            blanks = self._blanks()
            if indents and reader.peek(blanks) not in "#\n\0":
                return
            reader.forward(blanks)
            super().scan_to_next_token()

    def scan_plain_spaces(self, indent: Any, start_mark: Any) -> Any:
        blanks = self.reader.prefix(self._blanks())
        self.reader.forward(len(blanks))
        if self.reader.peek() == "\n":
            return super().scan_plain_spaces(indent, start_mark)
        return [blanks] if blanks else []

    def fetch_flow_collection_start(self, TokenClass: Any, to_push: Any) -> None:
        if self.flow_level > limits.NESTING:  # at once: each further bracket takes longer than the last
            raise RecursionError
        super().fetch_flow_collection_start(TokenClass, to_push)

    def _blanks(self) -> int:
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


def needs_quotes(line: str, *, quoting: bool) -> str | None:
    """For a value that starts `{{` or `>=`, or holds either or a variable inside brackets: its quoted form."""
    key, value = _entry(line)
    if not _SPECIAL_START.match(value):
        if not value.startswith(("[", "{")) or not (inner := _IN_BRACKETS.search(_QUOTED.sub("[]", value[1:]))):
            return None
        key = inner[1]
        value = (inner[0].partition(":")[2] if key else inner[0]).strip()
    if not quoting:
        return "YAML cannot read a value on this line without quotes. Put it in single quotes."
    quoted = "'" + value.replace("'", "''") + "'" if re.search(r'["\\]', value) else f'"{value}"'
    return f"YAML cannot read `{value}` without quotes. Write `{f'{key}: ' if key else ''}{quoted}`."


def diagnose(error: MarkedYAMLError, lines: Sequence[str], *, quoting: bool) -> tuple[int, str]:
    """The line, counted from 0, and the message."""
    at = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    opened = min(error.context_mark.line if error.context_mark else at, at)
    problem, context = str(error.problem), str(error.context)
    for number, line in enumerate(lines):
        if line.startswith("<<<<<<< "):
            return number, "a merge conflict starts here. Resolve it."
    if "quoted scalar" in context and "escape" not in problem + context and "hexdecimal" not in problem:
        return opened, "a quote that opens here is never closed. Close it."
    for number in (at, opened) if "flow" in context else (at,):
        if advice := needs_quotes(lines[number], quoting=quoting):
            return number, advice
    for number in (at, max(at - 1, 0)):
        if re.search(r"^[ -]*\xa0|:\xa0", lines[number]):
            return number, "this line has a no-break space, as text from a web page may. Use plain spaces."
    if "flow" in context:
        return opened, "a bracket that opens here is not closed. Close it, and quote each value that holds `,:[]{}`."
    return at, _cause(problem, context, lines[at])


def _cause(problem: str, context: str, line: str) -> str:
    key, value = _entry(line)
    subject = f"the value of `{key}`" if key else "this value"
    if re.match(r" *\t", line):
        return "this line is indented with a tab, which YAML forbids. Use spaces."
    if line.startswith("```"):
        return MARKDOWN_FENCE
    if "double-quoted scalar" in context:
        return f"in double quotes, `\\` starts an escape. Put {subject} in single quotes."
    if "undefined alias" in problem:
        return f"`*` starts an alias, but no `&` above has its name. If it is text, put {subject} in single quotes."
    if value.startswith(("'", '"')) and not _QUOTED.fullmatch(value):
        return f"{subject} goes on after its closing quote. Put all of it in single quotes, and write `'` as `''`."
    if sign := re.match(r"[@`%,\]}]|[|>](?![-+0-9]{0,2}$)|[-?] |\[.*[^\]]$|\{.*[^}]$", value):
        return f"{subject} starts with `{sign[0][0]}`, which has a meaning in YAML. Put it in single quotes."
    if key and "mapping values" in problem and re.match(r"""[^'"\[{].*:(\s|$)""", value):
        return f"{subject} holds a colon, which starts a mapping. Put it in quotes."
    return (
        "this is not valid YAML. Line up the keys of one mapping, and put `: ` after each, also on the line above. "
        "If a quote above is left open, close it."
    )


def _entry(line: str) -> tuple[str | None, str]:
    match = _ENTRY.fullmatch(line[:_LONGEST_LINE])
    return (match[1], match[2]) if match else (None, "")
