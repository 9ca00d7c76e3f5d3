"""`{{ }}` in evals and request bodies: sandboxed Jinja, rendered once, value by value."""

from collections.abc import Iterator, Mapping
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, Undefined, meta, nodes

from evalgate.base.cpu_limit import TooSlow, bounded_time
from evalgate.base.errors import suggest
from evalgate.base.json_values import as_text, is_blank, parse_json
from evalgate.config.columns import WHOLE_ROW, Columns
from evalgate.config.sandbox import Sandbox


class TemplateError(ValueError):
    pass


class SlowTemplate(TemplateError):
    pass


def _data(value: Any) -> Any:
    """An expression's result as plain JSON."""
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    if isinstance(value, Mapping):
        return {key: _data(item) for key, item in value.items()}
    if isinstance(value, list | tuple | Iterator):
        return [_data(item) for item in value]
    if callable(value):
        raise TemplateError("it names a method, not a value")
    return value


def _interpolated(value: Any) -> str:
    return "" if value is None else as_text(_data(value))


def _environment() -> Sandbox:
    environment = Sandbox(undefined=StrictUndefined, keep_trailing_newline=True, finalize=_interpolated)
    environment.globals.clear()
    environment.filters["from_json"] = parse_json
    return environment


_ENVIRONMENT = _environment()


def _column_named(node: nodes.Node) -> str | None:
    """The column that `name`, `row.name` or `row["name"]` stands for."""
    if isinstance(node, nodes.Name):
        return node.name if node.name != "row" else None
    if not isinstance(node, nodes.Getattr | nodes.Getitem) or getattr(node.node, "name", None) != "row":
        return None
    if isinstance(node, nodes.Getattr):
        return None if hasattr(Columns, node.attr) else node.attr
    return str(node.arg.value) if isinstance(node.arg, nodes.Const) else None


def is_template(value: object) -> bool:
    return isinstance(value, str) and ("{{" in value or "{%" in value)


class _Text:
    """One string that holds Jinja syntax."""

    def __init__(self, source: str) -> None:
        self.source = source
        try:
            tree = _ENVIRONMENT.parse(source)
            outputs = [node for top in tree.body if isinstance(top, nodes.Output) for node in top.nodes]
            self.shown = [name for node in outputs if (name := _column_named(node))]
            single = len(tree.body) == len(outputs) == 1 and not isinstance(outputs[0], nodes.TemplateData)
            self._lone_name = outputs[0].name if single and isinstance(outputs[0], nodes.Name) else None
            if self._lone_name:  # the usual template needs no compiling
                self.names = {self._lone_name}
            else:
                self.names = meta.find_undeclared_variables(tree)
                stored = nodes.Template([nodes.Assign(nodes.Name("result", "store"), outputs[0])]) if single else tree
                self._template = _ENVIRONMENT.from_string(stored.set_environment(_ENVIRONMENT).set_lineno(1))  # type: ignore[arg-type]
        except (TemplateSyntaxError, RecursionError) as error:
            advice = "Put literal braces between `{% raw %}` and `{% endraw %}`"
            raise TemplateError(f"`{source}` is not a valid template: {error}. {advice}.") from None
        self._single = single
        lookups = tree.find_all((nodes.Getattr, nodes.Getitem))
        self.row_columns = [name for node in lookups if (name := _column_named(node))]
        if sum(node.name == "row" for node in tree.find_all(nodes.Name)) > len(self.row_columns):
            self.row_columns.append(WHOLE_ROW)

    def render(self, names: Mapping[str, Any], row: Columns) -> Any:
        if self._lone_name and self._lone_name in names:
            return names[self._lone_name]
        if self._lone_name == "row":
            return dict(row)
        if self._lone_name:
            raise TemplateError(f"`{self.source}` names nothing that is there. {suggest(self._lone_name, names)}")
        context = {"row": row} | {name: names[name] for name in self.names if name in names}
        try:
            with bounded_time():
                if self._single:
                    return _data(vars(self._template.make_module(context))["result"])
                return self._template.render(context)
        except Exception as error:  # a template can raise whatever its filters and methods raise
            unknown = sorted(self.names - context.keys())
            advice = suggest(unknown[0], names) if unknown else "Correct the template or the row."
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
            self._texts.append(_Text(value))
            return self._texts[-1]
        return value

    @property
    def constant(self) -> bool:
        return not self._texts

    @property
    def names(self) -> set[str]:
        return {name for text in self._texts for name in text.names} - {"row"}

    @property
    def row_columns(self) -> set[str]:
        """The columns read through `row`, with WHOLE_ROW if they cannot be told."""
        return {name for text in self._texts for name in text.row_columns}

    @property
    def columns(self) -> set[str]:
        """All that it reads, where it is rendered over a row."""
        return self.names | self.row_columns

    def blank_column(self, row: Columns) -> str | None:
        """A column that the template shows as it is, and that is empty in this row."""
        return next((name for text in self._texts for name in text.shown if is_blank(row.get(name, 0))), None)

    def render(self, row: Columns, names: Mapping[str, Any] | None = None) -> Any:
        """Render over the row's columns or, if given, over `names`. Both see `row`."""
        return self._render(self._compiled, row if names is None else names, row) if self._texts else self._compiled

    def _render(self, value: Any, names: Mapping[str, Any], row: Columns) -> Any:
        if isinstance(value, _Text):
            return value.render(names, row)
        if isinstance(value, dict):
            return {key: self._render(item, names, row) for key, item in value.items()}
        if isinstance(value, list):
            return [self._render(item, names, row) for item in value]
        return value
