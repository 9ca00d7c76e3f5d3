"""YAML 1.2 with line numbers, and with plain scalars kept as typed."""

import re
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from evalgate.base import limits
from evalgate.base.errors import Problem, UsageError
from evalgate.config.file_model import Plain
from evalgate.config.files import decode, read_bytes
from evalgate.config.yaml_syntax import compose, diagnose, needs_quotes, text_of

Location = tuple[str | int, ...]

_CORE_TAG = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|null|map|seq|merge|timestamp|value|yaml)")
_CUT_BY_COMMENT = re.compile(r"[ \t]+#(?:[^\s#]| [0-9]).*")
_CUT_BY_COMMA = re.compile(r",[0-9]{3}(?![0-9])")
_BACKSPACE = Problem("in double quotes, `\\b` is a backspace", "For a regular expression, use single quotes")


@dataclass
class Document:
    path: Path
    value: Any = None
    lines: dict[Location, int] = field(default_factory=dict)
    doubts: dict[Location, Problem] = field(default_factory=dict)  # values that YAML may not have read as meant
    notes: list[str] = field(default_factory=list)  # for the log and the comment
    imported: bool = False  # translated from another tool's file

    @property
    def warnings(self) -> list[str]:
        """For the log. An alias repeats a doubt."""
        return [f"{problem}." for problem in dict.fromkeys(self.doubts.values())]

    def only(self, *keys: str) -> "Document":
        """With just these top-level keys, so that a mistake or an unset variable under another does not matter."""
        return replace(self, value={key: self.value[key] for key in keys if key in self.value})

    def refuse_doubts(self, *locations: Location) -> None:
        """Raises UsageError for any in or under these values."""
        problems = []
        for place, problem in self.doubts.items():
            if any(place[: len(location)] == location for location in locations):
                problems.append(problem)
        if problems:
            raise UsageError.of(dict.fromkeys(problems))

    def line(self, location: Location) -> int:
        """The line of a value or, if it is absent, of the nearest one that holds it."""
        while location and location not in self.lines:
            location = location[:-1]
        return self.lines.get(location, 1)

    def where(self, location: Location) -> str:
        return f"{self.path}:{self.line(location)}"


def read_yaml(path: Path) -> Document:
    notes: list[str] = []
    text = decode(read_bytes(path, limits.YAML_BYTES), path, notes)
    return replace(parse_yaml(text, path), notes=notes)


def parse_yaml(text: str, path: Path, *, quoting: bool = True) -> Document:
    """Without `quoting`, no error or warning shows a value: a dataset's may be private."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    reader = _Reader(Document(path), text.split("\n"), quoting)
    try:
        roots = compose(text)
    except MarkedYAMLError as error:
        line, problem = diagnose(error, reader.text_lines, quoting=quoting)
        raise reader.error(line, problem.cause, problem.advice) from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position)
        cause = f"YAML forbids the control character U+{error.character:04X}"
        raise reader.error(line, cause, "Remove it, or escape it in double quotes") from None
    except (YAMLError, ValueError, OverflowError, AssertionError):
        raise UsageError("this is not valid YAML", "Check its `%YAML` line and its `\\U` escapes", where=path) from None
    except RecursionError:
        raise reader.too_deep(0) from None
    if len(roots) > 1:
        raise reader.error(roots[1].start_mark.line, "a second document starts here", "Remove the `---` above it")

    document = reader.document
    if roots:
        reader.check_size(roots[0], 0)
        document.value = reader.value(roots[0], ())
    return document


@dataclass
class _Reader:
    """Turns nodes into values, and fills in the document's lines and doubts. It counts lines from 0."""

    document: Document
    text_lines: list[str]
    quoting: bool
    sizes: dict[int, tuple[int, int]] = field(default_factory=dict)  # by the node's id

    def error(self, line: int, cause: str, advice: str | None) -> UsageError:
        return UsageError(cause, advice, where=f"{self.document.path}:{line + 1}")

    def too_deep(self, line: int) -> UsageError:
        return self.error(line, f"values are nested deeper than the limit of {limits.NESTING} levels", "Flatten them")

    def _doubt(self, location: Location, line: int, problem: Problem | None) -> None:
        if problem:
            self.document.doubts[location] = replace(problem, where=f"{self.document.path}:{line + 1}")

    def check_size(self, node: Node, depth: int) -> tuple[int, int]:
        """The values and characters that a node expands to. It visits each once, so no bomb of aliases explodes."""
        if isinstance(node, ScalarNode):
            return 1, len(node.value)
        if id(node) in self.sizes:
            return self.sizes[id(node)]
        if depth > limits.NESTING:
            raise self.too_deep(node.start_mark.line)

        children = node.value
        if isinstance(node, MappingNode):
            children = chain.from_iterable(node.value)  # its keys and values
        values = 1
        characters = 0
        for child in children:
            child_values, child_characters = self.check_size(child, depth + 1)
            values += child_values
            characters += child_characters
        if values > limits.YAML_VALUES or characters > limits.DATASET_BYTES:
            limit = f"{limits.YAML_VALUES:,} values or {limits.DATASET_BYTES // limits.MIB} MiB"
            raise self.error(node.start_mark.line, f"aliases expand to more than the limit of {limit}", "Use fewer")
        self.sizes[id(node)] = values, characters
        return values, characters

    def value(self, node: Node, location: Location) -> Any:
        line = node.start_mark.line
        if len(location) > limits.NESTING:
            raise self.too_deep(line)
        if not _CORE_TAG.fullmatch(str(node.tag)):
            raise self.error(line, "a value that starts with `!` is read as a YAML tag", "Put it in quotes")
        if node.anchor and not re.fullmatch(r"[\w.-]+", str(node.anchor)):
            raise self.error(line, "a value that starts with `&` is read as a YAML anchor", "Put it in quotes")
        self.document.lines.setdefault(location, line + 1)
        if isinstance(node, SequenceNode):
            return [self.value(item, (*location, index)) for index, item in enumerate(node.value)]
        if isinstance(node, MappingNode):
            return self._mapping(node, location)
        return self._scalar(node, location)

    def _scalar(self, node: Any, location: Location) -> str | None:
        text = text_of(node)
        line = node.start_mark.line
        if node.style == ">" and not text:  # `>5` starts a block of text
            self._refuse_if_unquoted(line)
        if node.style == '"' and "\b" in text:
            self._doubt(location, line, _BACKSPACE)
        if node.style or self._text_line(line).startswith("!!str ", node.start_mark.column):
            return text
        if text:
            end = node.end_mark
            self._doubt(location, end.line, self._misreading(text, end.line, end.column))
        if str(node.tag).endswith(":null"):
            return None
        return Plain(text)

    def _text_line(self, line: int) -> str:
        if line < len(self.text_lines):
            return self.text_lines[line]
        return ""

    def _refuse_if_unquoted(self, line: int) -> None:
        if problem := needs_quotes(self.text_lines[line], quoting=self.quoting):
            raise self.error(line, problem.cause, problem.advice)

    def _misreading(self, text: str, line: int, end: int) -> Problem | None:
        """Of an unquoted value, which ends at column `end`."""
        if comment := _CUT_BY_COMMENT.match(self._text_line(line), end):
            return self._cut_by_comment(text, comment[0])
        if text[-1:].isdigit() and _CUT_BY_COMMA.match(self._text_line(line), end):
            return Problem("in brackets, a comma ends a value, also in 1,200", "Quote the number, or add a space")
        if text.startswith(("“", "‘", "„")) and text.endswith(("”", "’", "“")):
            return Problem("curly quotes are part of the value", "Put straight ones in their place, or around them")
        return None

    def _cut_by_comment(self, text: str, comment: str) -> Problem:
        if self.quoting:
            effect = f"ends at `{text}`"
            remedy = f'write "{(text + comment).strip()}"'
        else:
            effect = "ends there"
            remedy = "put the value in quotes"
        if not text:
            effect = "is empty"
        advice = f"If the rest belongs to it, {remedy}; if not, move it to a line of its own"
        return Problem(f"`#` starts a comment, so the value {effect}", advice)

    def _mapping(self, node: MappingNode, location: Location) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        merged: list[Node] = []
        for key_node, value_node in node.value:
            if str(key_node.tag).endswith(":merge"):
                if isinstance(value_node, SequenceNode):
                    merged += value_node.value
                else:
                    merged.append(value_node)
                continue
            key = self._key(key_node, value_node)
            line = key_node.start_mark.line
            first_line = self.document.lines.setdefault((*location, key), line + 1)
            if key in mapping:
                advice = "Keep one, or start a new item with `-`"
                raise self.error(line, f"`{key}` was already set on line {first_line}", advice)
            mapping[key] = self.value(value_node, (*location, key))
            if value_node.value == "" and not value_node.style:  # an empty value has no position to go by
                self._doubt((*location, key), line, self._misreading("", line, key_node.end_mark.column + 1))
        for source in merged:  # last, so that a line is that of the value that wins
            if not isinstance(source, MappingNode):
                raise self.error(node.start_mark.line, "`<<` merges mappings only", "Point it at one")
            mapping = self.value(source, location) | mapping
        return mapping

    def _key(self, node: Any, value_node: Any) -> str:
        line = node.start_mark.line
        if not isinstance(node, ScalarNode):
            self._refuse_if_unquoted(line)
            raise self.error(line, "a key must be text", "If this is a `{{ template }}`, put it in quotes")
        key = text_of(node)
        stands_alone = value_node.value == "" and not self._text_line(line).startswith(":", node.end_mark.column)
        if stands_alone and ":" in key and not node.style:  # as in {order:42}
            raise self.error(line, f"`{key.partition(':')[0]}:` needs a space after its colon", "Add one")
        return key
