"""Calls a team's function, once for each line of `ID JSON`. Usage: python -u function_host.py FUNCTION [WORKSPACE]

It runs under their interpreter, from 3.8 on, so it imports only the standard library. With WORKSPACE it is a baseline,
and reports it if it loads that folder's code. With an empty FUNCTION, it reports such code that it could load.
"""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import sys
import warnings
from collections.abc import Iterator, Sequence, Set, ValuesView
from contextlib import nullcontext, suppress
from types import FrameType
from typing import IO, Any

MARK = "\x1eevalgate "  # before each answer, since a launcher may print too
RECORDER = "EVALGATE_RECORDER"  # with `traces: true`, it names the file that records the spans
_OFFERED = ("messages", "session", "row", "files")
_JSON = (str, dict, list, int, float, type(None))


def _load(spec: str) -> tuple[Any, Any]:
    """The module and the function that `file.py:name` or `module:name` names."""
    source, _, name = spec.rpartition(":")
    if source.endswith(".py"):
        module = _import_file(os.path.abspath(source))
        if not os.path.samefile(getattr(module, "__file__", None) or os.curdir, source):
            raise ImportError(f"another module is already named `{module.__name__}`. Rename {source}")
    else:
        module = importlib.import_module(source)
    function: Any = module
    for part in name.split("."):
        function = getattr(function, part)
    return module, function


def _import_file(path: str) -> Any:
    """As a module of its package, if it has one. Its neighbours can be imported by their bare names too."""
    folder = os.path.dirname(path)
    while os.path.exists(os.path.join(folder, "__init__.py")):
        folder = os.path.dirname(folder)
    root = _root_for_relative_imports(path, folder)
    name = os.path.relpath(path, root)[: -len(".py")].replace(os.sep, ".")
    if root != folder:
        sys.path.insert(0, root)
        importlib.import_module(name.partition(".")[0])  # first, or `app/app.py` would be taken for `app`
    sys.path.insert(0, folder)
    sys.path.append(os.path.dirname(path))  # last, so that a package's own modules hide no library
    return importlib.import_module(name)


def _root_for_relative_imports(path: str, folder: str) -> str:
    """`folder`, unless the file's relative imports reach above it: a package needs no `__init__.py`."""
    import ast

    with open(path, "rb") as file:
        tree = ast.parse(file.read(), path)
    levels = max((node.level for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)), default=0)
    needed = os.path.dirname(path)
    for _ in range(levels):
        needed = os.path.dirname(needed)
    if len(needed) >= len(folder):
        return folder
    # The nearest folder on the path, so that the package has the name by which the team's code imports it.
    above = [entry for entry in map(os.path.abspath, sys.path) if os.path.commonpath([entry, needed]) == entry]
    return max(above, key=len, default=needed)


def _declared_names(function: Any) -> list[str]:
    """Which of the offered names the function takes, after its message."""
    import inspect

    parameters = list(inspect.signature(function).parameters.values())[1:]
    if any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters):
        return list(_OFFERED)
    declared = {parameter.name for parameter in parameters}
    return [name for name in _OFFERED if name in declared]


def _plain(value: Any) -> Any:
    """The value in JSON's own types, at every depth."""
    if isinstance(value, dict):
        return {_as_key(key): _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if isinstance(value, _JSON):
        return value
    return _plain(_as_json(value))


def _as_key(key: Any) -> Any:
    plain = _plain(key)
    return json.dumps(plain) if isinstance(plain, (dict, list)) else plain


def _as_json(value: Any) -> Any:
    """One step towards JSON, for the models, dataclasses and tables in which frameworks keep what they did."""
    import dataclasses
    import enum

    if type(value).__name__ in ("NAType", "NaTType"):  # what pandas has for a missing value
        return None
    if hasattr(value, "model_dump"):
        with suppress(TypeError, ValueError):  # a field may be of a type that pydantic cannot write
            return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    for method in ("model_dump", "dict", "isoformat"):
        if callable(getattr(value, method, None)):
            return getattr(value, method)()
    if hasattr(value, "iterrows"):  # a table's rows, where `dict` would give its columns
        return value.to_dict("records")
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "keys"):
        return dict(value)
    if isinstance(value, (bytes, bytearray)):
        return value.decode(errors="replace")
    if isinstance(value, (Set, Sequence, ValuesView, Iterator)):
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
        self._process = os.getpid()
        self.request_id = ""  # of the one that is being answered

    def say(self, **fields: Any) -> None:
        if os.getpid() != self._process:  # a copy that the function forked must neither answer nor take a request
            os._exit(0)
        shared = None
        if self._workspace:
            shared = self._workspace.first_loaded(self._seen)
        answer = json.dumps({"shared": shared, **fields})
        self._answers.write(f"\n{MARK}{self.request_id} {answer}\n")
        self._answers.flush()

    def say_crash(self, error: BaseException) -> None:
        import traceback

        trace = error.__traceback__
        while trace and _only_calls_the_function(trace.tb_frame):
            trace = trace.tb_next
        lines = traceback.format_exception(type(error), error, trace)
        cause = error
        while isinstance(getattr(cause, "exceptions", None), tuple):  # a group's own text only counts its members
            cause = cause.exceptions[0]  # type: ignore[attr-defined]
        text = "".join(traceback.format_exception_only(type(cause), cause))
        self.say(raised=type(error).__name__, error=text, traceback="".join(lines))

    def call(self, function: Any, names: list[str], request: dict[str, Any]) -> Any:
        if "asyncio" in sys.modules:  # otherwise it is spared, which nearly halves a process's start and its memory
            _event_loop()
        result = function(request["message"], **{name: request[name] for name in names})
        if hasattr(result, "__await__"):
            result = _event_loop().run_until_complete(result)
        reply = result.get("reply") if isinstance(result, dict) else result
        # Its `repr` would pass any ban, and so would its pieces.
        if not isinstance(reply, _JSON) and not isinstance(_as_json(reply), dict):
            raise TypeError(f"the reply is of type {type(reply).__name__}. Give its whole text")
        return _plain(result)


def _only_calls_the_function(frame: FrameType) -> bool:
    return frame.f_code.co_filename == __file__ or frame.f_globals.get("__package__") == "asyncio"


def _event_loop() -> Any:
    """One loop for the imports and all calls, since clients keep their connections in it."""
    import asyncio

    with suppress(RuntimeError), warnings.catch_warnings():  # at first, and after `asyncio.run`, there is none
        warnings.simplefilter("ignore", DeprecationWarning)
        loop = asyncio.get_event_loop()
        if not loop.is_closed():
            return loop
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    return loop


class _NoRecorder:
    def instrument(self) -> None:
        pass

    def turn(self, traceparent: str | None) -> Any:
        return nullcontext()

    def while_idle(self, event_loop: Any, read: Any) -> Any:
        return read()


def _recorder() -> Any:
    """It stays out of `sys.modules`, where a baseline could take it for the code under test."""
    path = os.environ.pop(RECORDER, None)
    if not path:
        return _NoRecorder()
    spec = importlib.util.spec_from_file_location("evalgate_recorder", path)
    assert spec
    assert spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.Recorder()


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
    if sys.version_info >= (3, 14):  # before that, a module that asks for the loop makes it
        _event_loop()
    sys.path.insert(0, os.getcwd())
    try:
        recorder = _recorder()
        module, function = _load(spec)
        recorder.instrument()
        names = _declared_names(function)
    except BaseException as error:
        host.say_crash(error)
        return
    host.say(takes=names, file=getattr(module, "__file__", None))
    while line := recorder.while_idle(_event_loop, requests.readline):
        host.request_id, _, text = line.decode().partition(" ")
        try:
            request = json.loads(text)
            with recorder.turn(request.get("traceparent")):
                result = host.call(function, names, request)
            host.say(result=result)
        except BaseException as error:
            host.say_crash(error)


if __name__ == "__main__":
    main(*sys.argv[1:])
