"""YAML 1.2 with line numbers, and with plain scalars kept as typed."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from evalgate.base import limits
from evalgate.base.errors import UsageError
from evalgate.config.file_model import Plain
from evalgate.config.files import decode, read_bytes
from evalgate.config.yaml_syntax import compose, diagnose, needs_quotes, text_of

Location = tuple[str | int, ...]

_CORE_TAG = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|null|map|seq|merge|timestamp|value|yaml)")
_CUT_BY_COMMENT = re.compile(r"[ \t]+#(?:[^\s#]| [0-9]).*")
_CUT_BY_COMMA = re.compile(r",[0-9]{3}(?![0-9])")


@dataclass
class Document:
    path: Path
    value: Any = None
    lines: dict[Location, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)  # for the log
    notes: list[str] = field(default_factory=list)  # for the comment too
    imported: bool = False  # translated from another tool's file

    def line(self, location: Location) -> int:
        """The line of a value or, if it is absent, of the nearest one that holds it."""
        known = (location[:size] for size in range(len(location), 0, -1) if location[:size] in self.lines)
        return self.lines.get(next(known, ()), 1)

    def where(self, location: Location) -> str:
        return f"{self.path}:{self.line(location)}"


def read_yaml(path: Path) -> Document:
    notes: list[str] = []
    return replace(parse_yaml(decode(read_bytes(path, limits.YAML_BYTES), path, notes), path), notes=notes)


def parse_yaml(text: str, path: Path, *, quoting: bool = True) -> Document:
    """Without `quoting`, no error or warning shows a value: a dataset's may be private."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    reader = _Reader(Document(path), text.split("\n"), quoting)
    try:
        roots = compose(text)
    except MarkedYAMLError as error:
        raise reader.error(*diagnose(error, reader.text_lines, quoting=quoting)) from None
    except ReaderError as error:
        advice = "Remove it, or escape it in double quotes"
        message = f"YAML forbids the control character U+{error.character:04X}. {advice}."
        raise reader.error(text.count("\n", 0, error.position), message) from None
    except (YAMLError, ValueError, OverflowError, AssertionError):
        raise UsageError(f"{path}: this is not valid YAML. Check its `%YAML` line and its `\\U` escapes.") from None
    except RecursionError:
        raise reader.too_deep(0) from None
    if len(roots) > 1:
        raise reader.error(roots[1].start_mark.line, "a second document starts here. Remove the `---` above it.")
    for root in roots:
        reader.expanded_size(root, 0)
        reader.document.value = reader.value(root, ())
    reader.document.warnings = list(dict.fromkeys(reader.document.warnings))  # an alias repeats them
    return reader.document


@dataclass
class _Reader:
    document: Document
    text_lines: list[str]
    quoting: bool
    sizes: dict[int, tuple[int, int]] = field(default_factory=dict)

    def error(self, line: int, message: str) -> UsageError:
        return UsageError(f"{self.document.path}:{line + 1}: {message}")

    def too_deep(self, line: int) -> UsageError:
        return self.error(line, f"values are nested deeper than the limit of {limits.NESTING} levels. Flatten them.")

    def _warn(self, line: int, message: str) -> None:
        self.document.warnings.append(f"{self.document.path}:{line + 1}: {message}")

    def expanded_size(self, node: Node, depth: int) -> tuple[int, int]:
        """In values and in characters. It visits each node once, so a bomb of aliases is refused unexploded."""
        if isinstance(node, ScalarNode):
            return 1, len(node.value)
        if id(node) not in self.sizes:
            if depth > limits.NESTING:
                raise self.too_deep(node.start_mark.line)
            children = node.value if isinstance(node, SequenceNode) else [part for pair in node.value for part in pair]
            sizes = [self.expanded_size(child, depth + 1) for child in children]
            values, characters = 1 + sum(size[0] for size in sizes), sum(size[1] for size in sizes)
            if values > limits.YAML_VALUES or characters > limits.DATASET_BYTES:
                most = f"{limits.YAML_VALUES:,} values or {limits.DATASET_BYTES // limits.MIB} MiB"
                raise self.error(node.start_mark.line, f"aliases expand to more than the limit of {most}. Use fewer.")
            self.sizes[id(node)] = values, characters
        return self.sizes[id(node)]

    def value(self, node: Node, location: Location) -> Any:
        line = node.start_mark.line
        if len(location) > limits.NESTING:
            raise self.too_deep(line)
        if not _CORE_TAG.fullmatch(str(node.tag)):
            raise self.error(line, "a value that starts with `!` is read as a YAML tag. Put it in quotes.")
        if node.anchor and not re.fullmatch(r"[\w.-]+", str(node.anchor)):
            raise self.error(line, "a value that starts with `&` is read as a YAML anchor. Put it in quotes.")
        self.document.lines.setdefault(location, line + 1)
        if isinstance(node, SequenceNode):
            return [self.value(item, (*location, index)) for index, item in enumerate(node.value)]
        if isinstance(node, MappingNode):
            return self._mapping(node, location)
        return self._scalar(node)

    def _scalar(self, node: Any) -> str | None:
        text, line = text_of(node), node.start_mark.line
        if node.style == ">" and not text and (advice := needs_quotes(self.text_lines[line], quoting=self.quoting)):
            raise self.error(line, advice)  # `>5` starts a block of text
        if node.style == '"' and "\b" in text:
            self._warn(line, "in double quotes, `\\b` is a backspace. For a regular expression, use single quotes.")
        if node.style or self._line(line).startswith("!!str ", node.start_mark.column):
            return text
        if text:
            self._warn_if_cut(text, node.end_mark.line, node.end_mark.column)
        return None if str(node.tag).endswith(":null") else Plain(text)

    def _line(self, number: int) -> str:
        return self.text_lines[number] if number < len(self.text_lines) else ""

    def _warn_if_cut(self, text: str, line: int, end: int) -> None:
        if cut := _CUT_BY_COMMENT.match(self._line(line), end):
            whole = f"{text}{cut[0]}".strip()
            where = "is empty" if not text else f"ends at `{text}`" if self.quoting else "ends there"
            advice = f'write "{whole}"' if self.quoting else "put the value in quotes"
            self._warn(line, f"`#` starts a comment, so the value {where}. If the rest belongs to it, {advice}.")
        elif text[-1:].isdigit() and _CUT_BY_COMMA.match(self._line(line), end):
            self._warn(line, "in brackets, a comma ends a value, also in 1,200. Quote the number, or add a space.")
        elif text.startswith(("“", "‘", "„")) and text.endswith(("”", "’", "“")):
            self._warn(line, "curly quotes are part of the value. To quote it, use straight ones.")

    def _mapping(self, node: MappingNode, location: Location) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merges: list[Node] = []
        for key_node, value_node in node.value:
            if str(key_node.tag).endswith(":merge"):
                merges += value_node.value if isinstance(value_node, SequenceNode) else [value_node]
                continue
            key, line = self._key(key_node, value_node), key_node.start_mark.line
            first = self.document.lines.setdefault((*location, key), line + 1)
            if key in own:
                advice = "Keep one, or start a new item with `-`"
                raise self.error(line, f"`{key}` was already set on line {first}. {advice}.")
            own[key] = self.value(value_node, (*location, key))
            if value_node.value == "" and not value_node.style:  # an empty value has no place of its own
                self._warn_if_cut("", line, key_node.end_mark.column + 1)
        for source in merges:  # last, so that a line is that of the value that wins
            if not isinstance(source, MappingNode):
                raise self.error(node.start_mark.line, "`<<` merges mappings only. Point it at one.")
            own = self.value(source, location) | own
        return own

    def _key(self, node: Any, value_node: Any) -> str:
        line = node.start_mark.line
        if not isinstance(node, ScalarNode):
            advice = needs_quotes(self.text_lines[line], quoting=self.quoting)
            raise self.error(line, advice or "a key must be text. If this is a `{{ template }}`, put it in quotes.")
        key = text_of(node)
        alone = value_node.value == "" and not self._line(line).startswith(":", node.end_mark.column)
        if alone and ":" in key and not node.style:  # as in {order:42}
            raise self.error(line, f"`{key.partition(':')[0]}:` needs a space after its colon. Add one.")
        return key
