"""YAML 1.2 with line numbers, and with plain scalars kept as typed."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from evalgate import limits
from evalgate.errors import UsageError
from evalgate.filemodel import Plain
from evalgate.suite.files import decode, read_bytes

Location = tuple[str | int, ...]

_CORE_TAG = "tag:yaml.org,2002:"
_NEEDS_QUOTES = re.compile(r"(?:([\w.-]+): +|- +)(\{\{.*\}\}[^\]}]*|[<>]=? *[-0-9.]+)")
_CUT_BY_COMMENT = re.compile(r" +#(?:[^\s#]| [0-9]).*")


@dataclass
class Document:
    path: Path
    value: Any = None
    lines: dict[Location, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)  # for the log
    notes: list[str] = field(default_factory=list)  # for the comment too
    cut_lines: list[int] = field(default_factory=list)  # where a `#` may have cut a value short
    imported: bool = False  # translated from another tool's file

    def line(self, location: Location) -> int:
        """The line of a value or, if it is absent, of the nearest one that holds it."""
        known = (location[:size] for size in range(len(location), 0, -1) if location[:size] in self.lines)
        return self.lines.get(next(known, ()), 1)

    def where(self, location: Location) -> str:
        return f"{self.path}:{self.line(location)}"


def read_yaml(path: Path) -> Document:
    return parse_yaml(decode(read_bytes(path, limits.YAML_BYTES), path), path)


def parse_yaml(text: str, path: Path, *, quoting: bool = True) -> Document:
    """Without `quoting`, no error shows a value: a dataset's may be private."""
    reader = _Reader(Document(path), re.split(r"\r\n?|\n", text), quoting)
    try:
        root = YAML(typ="safe", pure=True).compose(text)
    except MarkedYAMLError as error:
        lines = [mark.line for mark in (error.problem_mark, error.context_mark) if mark]
        advice = (
            "Check the indentation, use spaces and not tabs, and quote a value that holds `: ` or starts with a sign"
        )
        raise reader.syntax_error(lines, f"this is not valid YAML: {error.problem}. {advice}.") from None
    except (YAMLError, ValueError, AssertionError) as error:
        raise UsageError(f"{path}: this is not valid YAML: {' '.join(str(error).split())}. Remove that part.") from None
    except RecursionError:
        raise reader.too_deep(0) from None
    reader.document.value = reader.value(root, ()) if root else None
    return reader.document


@dataclass
class _Reader:
    document: Document
    text_lines: list[str]
    quoting: bool
    values_read: int = 0

    def error(self, line: int, message: str) -> UsageError:
        return UsageError(f"{self.document.path}:{line + 1}: {message}")

    def too_deep(self, line: int) -> UsageError:
        return self.error(line, f"values are nested deeper than the limit of {limits.NESTING} levels. Flatten them.")

    def syntax_error(self, lines: list[int], otherwise: str) -> UsageError:
        for line in lines:
            if match := _NEEDS_QUOTES.search("".join(self.text_lines[line : line + 1])):
                value = match[2].strip()
                quoted = "'" + value.replace("'", "''") + "'" if re.search(r'["\\]', value) else f'"{value}"'
                fixed = f"{match[1]}: {quoted}" if match[1] else f"- {quoted}"
                return self.error(line, f"YAML cannot read `{value}` without quotes. Write `{fixed}`.")
        return self.error(lines[0] if lines else 0, otherwise)

    def value(self, node: Node, location: Location) -> Any:
        line = node.start_mark.line
        self.values_read += 1
        if self.values_read > limits.YAML_VALUES:
            raise self.error(
                line, f"aliases expand to more than the limit of {limits.YAML_VALUES:,} values. Use fewer."
            )
        if len(location) > limits.NESTING:
            raise self.too_deep(line)
        if not str(node.tag).startswith(_CORE_TAG):
            raise self.error(line, f"`{node.tag}` is read as a YAML tag. Put the value in quotes.")
        self.document.lines.setdefault(location, line + 1)
        if isinstance(node, SequenceNode):
            return [self.value(item, (*location, index)) for index, item in enumerate(node.value)]
        if isinstance(node, MappingNode):
            return self._mapping(node, location)
        return self._scalar(node)

    def _scalar(self, node: Any) -> str | None:
        if node.style:
            return str(node.value)
        if node.tag == f"{_CORE_TAG}null":
            return None
        end = node.end_mark
        if cut := _CUT_BY_COMMENT.match("".join(self.text_lines[end.line : end.line + 1]), end.column):
            self.document.cut_lines.append(end.line + 1)
            self.document.warnings.append(
                f"{self.document.path}:{end.line + 1}: `#` starts a comment, so the value ends at `{node.value}`. "
                f'If the rest belongs to it, write "{node.value}{cut[0].rstrip()}".'
            )
        return str(node.value) if node.tag == f"{_CORE_TAG}str" and node.value[:1].isdigit() else Plain(node.value)

    def _mapping(self, node: MappingNode, location: Location) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key_node, value_node in node.value:
            line = key_node.start_mark.line
            if not isinstance(key_node, ScalarNode):
                raise self.syntax_error([line], "a key must be text. If this is a `{{ template }}`, put it in quotes.")
            key = str(key_node.value)
            if key in own:
                first = self.document.lines[(*location, key)]
                raise self.error(
                    line, f"`{key}` was already set on line {first}. Keep one, or start a new item with `-`."
                )
            if key_node.tag != f"{_CORE_TAG}merge":
                self.document.lines[(*location, key)] = line + 1
                own[key] = self.value(value_node, (*location, key))
                continue
            sources = self.value(value_node, (*location, key))
            for source in sources if isinstance(sources, list) else [sources]:
                if not isinstance(source, dict):
                    raise self.error(line, "`<<` merges mappings only. Point it at one.")
                merged = source | merged
        return merged | own
