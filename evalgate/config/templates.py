"""`{{ }}` in evals and request bodies: sandboxed Jinja, rendered once, value by value."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, Undefined, meta, nodes

from evalgate.base.errors import suggest
from evalgate.base.json_values import as_text, is_blank, parse_json
from evalgate.base.time_limits import TooSlow, bounded_time
from evalgate.config.columns import WHOLE_ROW, Columns
from evalgate.config.sandbox import Sandbox


class TemplateError(ValueError):
    """A template is not valid, or cannot be rendered."""


class SlowTemplate(TemplateError):
    """A template ran past its time limit."""


def _as_json(value: Any) -> Any:
    """An expression's result as plain JSON."""
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    if isinstance(value, Mapping):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, Iterator)):
        return [_as_json(item) for item in value]
    if callable(value):
        raise TemplateError("it names a method, not a value")
    return value


def _interpolated(value: Any) -> str:
    """An expression's result as it stands inside a longer text."""
    if value is None:
        return ""
    return as_text(_as_json(value))


def _environment() -> Sandbox:
    environment = Sandbox(undefined=StrictUndefined, keep_trailing_newline=True, finalize=_interpolated)
    environment.globals.clear()
    environment.filters["from_json"] = parse_json
    return environment


_ENVIRONMENT = _environment()


def is_template(value: object) -> bool:
    return isinstance(value, str) and ("{{" in value or "{%" in value)


def _column_named(node: nodes.Node) -> str | None:
    """The column that `name`, `row.name` or `row["name"]` stands for."""
    if isinstance(node, nodes.Name) and node.name != "row":
        return node.name
    if not isinstance(node, nodes.Getattr | nodes.Getitem) or getattr(node.node, "name", None) != "row":
        return None
    if isinstance(node, nodes.Getattr) and not hasattr(Columns, node.attr):  # `row.get` is a method
        return node.attr
    if isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Const):
        return str(node.arg.value)
    return None


def _columns_named(candidates: Iterable[nodes.Node]) -> list[str]:
    columns = [_column_named(node) for node in candidates]
    return [column for column in columns if column]


def _outputs(tree: nodes.Template) -> list[nodes.Expr]:
    """The texts and `{{ }}` expressions that stand outside every `{% %}` block."""
    outputs = []
    for statement in tree.body:
        if isinstance(statement, nodes.Output):
            outputs += statement.nodes
    return outputs


class _Text:
    """One string that holds Jinja syntax."""

    def __init__(self, source: str) -> None:
        self.source = source
        try:
            tree = _ENVIRONMENT.parse(source)
            self._compile(tree)
        except (TemplateSyntaxError, RecursionError) as error:
            advice = "Put literal braces between `{% raw %}` and `{% endraw %}`"
            raise TemplateError(f"`{source}` is not a valid template: {error}. {advice}.") from None
        self.row_columns = _columns_named(tree.find_all((nodes.Getattr, nodes.Getitem)))
        uses_of_row = sum(node.name == "row" for node in tree.find_all(nodes.Name))
        if uses_of_row > len(self.row_columns):
            self.row_columns.append(WHOLE_ROW)

    def _compile(self, tree: nodes.Template) -> None:
        outputs = _outputs(tree)
        self.shown_columns = _columns_named(outputs)
        self._is_one_expression = len(tree.body) == len(outputs) == 1 and not isinstance(outputs[0], nodes.TemplateData)
        self._lone_name: str | None = None
        if self._is_one_expression and isinstance(outputs[0], nodes.Name):  # the usual template needs no compiling
            self._lone_name = outputs[0].name
            self.names = {self._lone_name}
            return
        self.names = meta.find_undeclared_variables(tree)
        if self._is_one_expression:  # assigned and not printed, so that the value keeps its type
            tree = nodes.Template([nodes.Assign(nodes.Name("result", "store"), outputs[0])])
        tree.set_environment(_ENVIRONMENT).set_lineno(1)
        self._template = _ENVIRONMENT.from_string(tree)

    def render(self, names: Mapping[str, Any], row: Columns) -> Any:
        if self._lone_name:
            if self._lone_name in names:
                return names[self._lone_name]
            if self._lone_name == "row":
                return dict(row)
            raise TemplateError(f"`{self.source}` names nothing that is there. {suggest(self._lone_name, names)}")

        context = {"row": row}
        for name in self.names:
            if name in names:
                context[name] = names[name]
        try:
            with bounded_time():
                if self._is_one_expression:
                    return _as_json(vars(self._template.make_module(context))["result"])
                return self._template.render(context)
        except Exception as error:  # a template can raise whatever its filters and methods raise
            advice = "Correct the template or the row."
            if unknown := self.names - context.keys():
                advice = suggest(min(unknown), names)
            kind = SlowTemplate if isinstance(error, TooSlow) else TemplateError
            raise kind(f"`{self.source}` cannot be rendered: {error}. {advice}") from None


class Template:
    """A YAML value whose strings may hold `{{ }}`. A string that is one expression keeps its value's type."""

    def __init__(self, value: Any) -> None:
        self._texts: list[_Text] = []
        self._compiled = self._compile(value)

    def _compile(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._compile(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._compile(item) for item in value]
        if is_template(value):
            text = _Text(value)
            self._texts.append(text)
            return text
        return value

    @property
    def constant(self) -> bool:
        return not self._texts

    @property
    def names(self) -> set[str]:
        """The variables that it reads, other than `row`."""
        names: set[str] = set()
        for text in self._texts:
            names.update(text.names)
        return names - {"row"}

    @property
    def row_columns(self) -> set[str]:
        """The columns read through `row`, with WHOLE_ROW if they cannot be told."""
        columns: set[str] = set()
        for text in self._texts:
            columns.update(text.row_columns)
        return columns

    @property
    def columns(self) -> set[str]:
        """All the columns that it reads, where it is rendered over a row."""
        return self.names | self.row_columns

    def blank_column(self, row: Columns) -> str | None:
        """A column that the template shows as it is, and that is empty in this row."""
        for text in self._texts:
            for column in text.shown_columns:
                if is_blank(row.get(column, "absent")):  # rendering reports a column that is absent
                    return column
        return None

    def render(self, row: Columns, names: Mapping[str, Any] | None = None) -> Any:
        """Render over the row's columns or, if given, over `names`. Both see `row`."""
        if not self._texts:
            return self._compiled
        if names is None:
            names = row
        return self._render(self._compiled, names, row)

    def _render(self, value: Any, names: Mapping[str, Any], row: Columns) -> Any:
        if isinstance(value, _Text):
            return value.render(names, row)
        if isinstance(value, dict):
            return {key: self._render(item, names, row) for key, item in value.items()}
        if isinstance(value, list):
            return [self._render(item, names, row) for item in value]
        return value
