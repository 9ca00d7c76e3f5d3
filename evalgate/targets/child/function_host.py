"""Calls a team's function, once for each line of JSON. Usage: python -u function_host.py FUNCTION [WORKSPACE]

It runs under their interpreter, from 3.8 on, so it imports only the standard library. With WORKSPACE it is a baseline,
and reports it if it loads that folder's code. With an empty FUNCTION, it reports such code that it could load.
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
    """The module and the function that `file.py:name` or `module:name` names."""
    source, _, name = spec.rpartition(":")
    if source.endswith(".py"):
        folder = os.path.dirname(os.path.abspath(source))
        parts = [os.path.basename(source)[:-3]]
        while os.path.exists(os.path.join(folder, "__init__.py")):
            folder, package = os.path.split(folder)
            parts.insert(0, package)
        sys.path.insert(0, folder)
        module = importlib.import_module(".".join(parts))
        if not os.path.samefile(getattr(module, "__file__", None) or folder, source):
            raise ImportError(f"another module is already named `{module.__name__}`. Rename {source}")
    else:
        module = importlib.import_module(source)
    function: Any = module
    for part in name.split("."):
        function = getattr(function, part)
    return module, function


def _declared_names(function: Any) -> list[str]:
    """Which of the offered names the function takes, after its message."""
    import inspect

    parameters = list(inspect.signature(function).parameters.values())[1:]
    if any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters):
        return list(_OFFERED)
    declared = {parameter.name for parameter in parameters}
    return [name for name in _OFFERED if name in declared]


def _as_json(value: Any) -> Any:
    """A value that JSON can hold, for the models and dataclasses in which frameworks keep calls and usage."""
    import dataclasses
    import enum

    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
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
    if not any("__str__" in vars(base) for base in type(value).__mro__[:-1]):
        raise TypeError(f"a value of type {type(value).__name__} cannot be read. Give a dict, a list or text")
    return str(value)


class _Workspace:
    """The code under test, none of which a baseline may load."""

    def __init__(self, folder: str) -> None:
        from importlib.metadata import distributions
        from urllib.request import url2pathname

        self._folder = os.path.join(os.path.realpath(folder), "")
        self._installed: set[str] = set()  # the top-level names that were installed from it
        for distribution in distributions():
            url = json.loads(distribution.read_text("direct_url.json") or "{}").get("url", "")
            if url.startswith("file://") and self._holds(url2pathname(url[7:]) + "/"):
                self._installed.update((distribution.read_text("top_level.txt") or "").split())
                for file in distribution.files or ():
                    self._installed.add(file.parts[0].partition(".py")[0])

    def _holds(self, path: str) -> bool:
        """Whether a path is in the workspace, and is no part of an environment or a Python that is installed there."""
        real_path = os.path.realpath(path)
        if not os.path.join(real_path, "").startswith(self._folder):
            return False
        folders = path.split(os.sep)
        if "site-packages" in folders or "lib-dynload" in folders:
            return False
        standard_library = os.path.join(os.path.realpath(sys.base_prefix), "lib", "python")
        return not real_path.startswith(standard_library)

    def _is_shared(self, name: str, path: object) -> bool:
        """Whether the module of this name and file is the workspace's code, in place or as an installed copy."""
        if not isinstance(path, str) or path == __file__:
            return False
        return self._holds(path) or (name.partition(".")[0] in self._installed and "site-packages" in path)

    def first_loaded(self, seen: set[str]) -> str | None:
        """A file of the workspace's that is loaded. Modules in `seen` are skipped, and those looked at are added."""
        for name in sys.modules.keys() - seen:
            seen.add(name)
            path = getattr(sys.modules[name], "__dict__", {}).get("__file__")
            if self._is_shared(name, path):
                return os.path.realpath(str(path))
        return None

    def first_loadable(self) -> str | None:
        """A file of the workspace's that any program here could import."""
        import pkgutil

        folders = [entry for entry in sys.path if self._holds(entry)]
        names = {module.name for module in pkgutil.iter_modules(folders)} | self._installed
        for name in names - {"__main__", "__pycache__"}:
            if not name.isidentifier():
                continue
            spec = importlib.util.find_spec(name)
            if spec and self._is_shared(name, spec.origin):
                return os.path.realpath(str(spec.origin))
        return None


class _Host:
    def __init__(self, answers: IO[str], workspace: _Workspace | None) -> None:
        self._answers = answers
        self._workspace = workspace
        self._seen: set[str] = set()
        self._loop: Any = None

    def say(self, **fields: Any) -> None:
        shared = None
        if self._workspace:
            shared = self._workspace.first_loaded(self._seen)
        answer = json.dumps({"shared": shared, **fields}, default=_as_json)
        self._answers.write(f"\n{MARK}{answer}\n")
        self._answers.flush()

    def say_crash(self, error: BaseException) -> None:
        import traceback

        trace = error.__traceback__
        while trace and trace.tb_frame.f_code.co_filename == __file__:
            trace = trace.tb_next
        lines = traceback.format_exception(type(error), error, trace)
        self.say(raised=type(error).__name__, traceback="".join(lines))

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
    requests = os.fdopen(os.dup(0), "rb")
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    sys.argv[1:] = []
    watched = _Workspace(workspace) if workspace else None
    host = _Host(answers, watched)
    if watched and not spec:
        host.say(shared=watched.first_loadable())
        return
    sys.path.insert(0, os.getcwd())
    try:
        module, function = _load(spec)
        names = _declared_names(function)
    except BaseException as error:
        host.say_crash(error)
        return
    host.say(takes=names, file=getattr(module, "__file__", None))
    for line in requests:
        try:
            host.say(result=host.call(function, names, json.loads(line)))
        except BaseException as error:
            host.say_crash(error)


if __name__ == "__main__":
    main(*sys.argv[1:])
