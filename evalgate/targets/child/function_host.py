"""Calls a team's function, once for each line of JSON. Usage: python -u function_host.py FUNCTION [WORKSPACE]

It runs under their interpreter, from 3.8 on, so it imports only the standard library. With WORKSPACE it is a baseline,
and says so if it loads that folder's code. With an empty FUNCTION, it says what of that any program here could load.
"""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import sys
from collections.abc import Iterator
from typing import IO, Any

MARK = "\x1eevalgate "  # before each answer, since a launcher may print too
_OFFERED = ("messages", "session", "row")
_JSON = (str, dict, list, int, float, type(None))


def _load(spec: str) -> tuple[Any, Any]:
    source, _, name = spec.rpartition(":")
    if source.endswith(".py"):
        folder, parts = os.path.dirname(os.path.abspath(source)), [os.path.basename(source)[:-3]]
        while os.path.exists(os.path.join(folder, "__init__.py")):
            folder, package = os.path.split(folder)
            parts.insert(0, package)
        sys.path.insert(0, folder)
        module = importlib.import_module(".".join(parts))
        if not os.path.samefile(getattr(module, "__file__", None) or folder, source):
            raise ImportError(f"another module is already named `{module.__name__}`. Rename {source}")
    else:
        module = importlib.import_module(source)
    found: Any = module
    for part in name.split("."):
        found = getattr(found, part)
    return module, found


def _declared(function: Any) -> list[str]:
    import inspect

    others = list(inspect.signature(function).parameters.values())[1:]
    takes_any = any(each.kind == each.VAR_KEYWORD for each in others)
    return [name for name in _OFFERED if takes_any or name in (each.name for each in others)]


def _as_json(value: Any) -> Any:
    """Frameworks keep calls and usage in models and dataclasses."""
    import dataclasses
    import enum

    if dataclasses.is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    for method in ("model_dump", "dict", "isoformat", "tolist"):
        if callable(getattr(value, method, None)):
            return getattr(value, method)()
    if hasattr(value, "keys"):
        return dict(value)
    if isinstance(value, (set, Iterator)):
        return list(value)
    if isinstance(value, enum.Enum):
        return value.value
    # "<Call object at 0x…>" would pass for a name, and so pass any ban.
    if not any("__str__" in vars(each) for each in type(value).__mro__[:-1]):
        raise TypeError(f"a value of type {type(value).__name__} cannot be read. Give a dict, a list or text")
    return str(value)


class _Workspace:
    """The code under test, none of which a baseline may load."""

    def __init__(self, folder: str) -> None:
        from importlib.metadata import distributions
        from urllib.request import url2pathname

        self._folder = os.path.join(os.path.realpath(folder), "")
        self._installed: set[str] = set()  # the top-level names that were installed from it
        for each in distributions():
            url = json.loads(each.read_text("direct_url.json") or "{}").get("url", "")
            if url.startswith("file://") and self._holds(url2pathname(url[7:]) + "/"):
                self._installed.update((each.read_text("top_level.txt") or "").split())
                self._installed.update(file.parts[0].partition(".py")[0] for file in each.files or ())

    def _holds(self, path: str) -> bool:
        inside = os.path.join(os.path.realpath(path), "").startswith(self._folder)
        return inside and not {"site-packages", "lib-dynload"} & set(path.split(os.sep)) and not self._in_python(path)

    def _in_python(self, path: str) -> bool:
        return os.path.realpath(path).startswith(os.path.join(os.path.realpath(sys.base_prefix), "lib", "python"))

    def _shares(self, name: str, path: object) -> bool:
        if not isinstance(path, str) or path == __file__:
            return False
        return self._holds(path) or (name.partition(".")[0] in self._installed and "site-packages" in path)

    def loaded(self, seen: set[str]) -> Iterator[str]:
        for name in sys.modules.keys() - seen:
            seen.add(name)
            if self._shares(name, path := getattr(sys.modules[name], "__dict__", {}).get("__file__")):
                yield os.path.realpath(str(path))

    def loadable(self) -> Iterator[str]:
        import pkgutil

        on_path = (each.name for each in pkgutil.iter_modules([entry for entry in sys.path if self._holds(entry)]))
        for name in filter(str.isidentifier, {*on_path, *self._installed} - {"__main__", "__pycache__"}):
            spec = importlib.util.find_spec(name)
            if spec and self._shares(name, spec.origin):
                yield os.path.realpath(str(spec.origin))


class _Host:
    def __init__(self, answers: IO[str], workspace: _Workspace | None) -> None:
        self._answers = answers
        self._workspace = workspace
        self._seen: set[str] = set()
        self._loop: Any = None

    def say(self, **fields: Any) -> None:
        shared = next(self._workspace.loaded(self._seen), None) if self._workspace else None
        self._answers.write(f"\n{MARK}{json.dumps({'shared': shared, **fields}, default=_as_json)}\n")
        self._answers.flush()

    def say_crash(self, error: BaseException) -> None:
        import traceback

        trace = error.__traceback__
        while trace and trace.tb_frame.f_code.co_filename == __file__:
            trace = trace.tb_next
        self.say(raised=type(error).__name__, traceback="".join(traceback.format_exception(type(error), error, trace)))

    def call(self, function: Any, names: list[str], request: dict[str, Any]) -> Any:
        result = function(request["message"], **{name: request[name] for name in names})
        if hasattr(result, "__await__"):
            import asyncio

            # One loop for all calls, since clients keep their connections in it.
            self._loop = self._loop or asyncio.new_event_loop()
            result = self._loop.run_until_complete(result)
        reply = result.get("reply") if isinstance(result, dict) else result
        # Its `repr` would pass any ban, and so would its pieces.
        if not isinstance(reply, _JSON) and not isinstance(_as_json(reply), dict):
            raise TypeError(f"the reply is of type {type(reply).__name__}. Give its whole text")
        return result


def main(spec: str, workspace: str | None = None) -> None:
    # What the function reads and prints must not meet our own lines.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    sys.argv[1:] = []
    watched = _Workspace(workspace) if workspace else None
    host = _Host(answers, watched)
    if watched and not spec:
        return host.say(shared=next(watched.loadable(), None))
    sys.path.insert(0, os.getcwd())
    try:
        module, function = _load(spec)
        names = _declared(function)
    except BaseException as error:
        return host.say_crash(error)
    host.say(takes=names, file=getattr(module, "__file__", None))
    for line in requests:
        try:
            host.say(result=host.call(function, names, json.loads(line)))
        except BaseException as error:
            host.say_crash(error)
    return None


if __name__ == "__main__":
    main(*sys.argv[1:])
