"""JSONPath (RFC 9535), loaded only by suites that use it."""

from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator

from evalgate.base.time_limits import bounded_time

if TYPE_CHECKING:
    from jsonpath_rfc9535 import JSONPathQuery


@lru_cache(maxsize=256)
def _compiled(path: str) -> "JSONPathQuery":
    import jsonpath_rfc9535

    try:
        return jsonpath_rfc9535.compile(_with_root(path))
    except jsonpath_rfc9535.JSONPathError as error:
        raise ValueError(f"`{path}` is not a JSONPath such as `$.items[0].name`: {error}") from None


def _with_root(path: str) -> str:
    """People write `choices[0].text` as often as `$.choices[0].text`."""
    if path.startswith("$"):
        return path
    if path.startswith(("[", ".")):
        return f"${path}"
    return f"$.{path}"


def find(path: str, document: Any) -> list[Any]:
    with bounded_time():
        return [node.value for node in _compiled(path).find(document)]


def checked(path: str) -> str:
    _compiled(path)
    return path


JsonPath = Annotated[str, AfterValidator(checked)]
