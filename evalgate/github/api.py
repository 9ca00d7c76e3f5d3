"""The one way to GitHub's REST API. PyGithub's errors become GitHubError here."""

import itertools
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import ValidationError

from evalgate.github.failures import TIMEOUT_S, GitHubError, rejected, unanswered, with_retries
from evalgate.github.payloads import Payload
from evalgate.github.workflow import Workflow
from evalgate.version import __version__

if TYPE_CHECKING:
    from github.Requester import Requester

_P = TypeVar("_P", bound=Payload)


class Api:
    """A path is relative to the repository unless it starts with `/`. `needs` is the permission that a call takes."""

    def __init__(self, workflow: Workflow, token: str | None) -> None:
        self._workflow = workflow
        self._token = token
        self._cache: dict[str, tuple[Mapping[str, str], Any]] = {}  # replies that have an ETag, by request
        self.requests_counted = 0  # the requests that GitHub held against the token's hourly limit

    @cached_property
    def _requester(self) -> "Requester":
        # Not PyGithub's objects: they fetch by the URLs in a payload, outside our retries and at any attribute.
        from github import Auth, Github

        auth = Auth.Token(self._token) if self._token else None
        return Github(
            base_url=self._workflow.api_url,
            auth=auth,
            user_agent=f"evalgate/{__version__}",
            timeout=TIMEOUT_S,
            retry=None,  # its own would repeat a POST
            seconds_between_requests=None,
            seconds_between_writes=None,
        ).requester

    def send(
        self, method: str, path: str, needs: str, body: object = None, query: Mapping[str, object] | None = None
    ) -> tuple[Mapping[str, str], Any]:
        """Makes one attempt. Returns the reply's headers and JSON."""
        from github import GithubException

        url = self._url_of(path)
        key = f"{method} {url} {query}"
        cached = self._cache.get(key)
        condition = None
        if cached:
            cached_headers, _ = cached
            condition = {"If-None-Match": cached_headers["etag"]}

        self.requests_counted += 1
        try:
            headers, reply = self._requester.requestJsonAndCheck(method, url, dict(query or {}), condition, body)
        except GithubException as error:
            message = _text_of(error.data, "message")
            raise rejected(f"{method} {path}", error.status, error.headers or {}, message, needs) from None
        except (OSError, ValueError, RuntimeError) as error:  # the network, a reply cut short, a redirect elsewhere
            raise unanswered(f"{method} {path}", error) from None

        if cached and reply is None:  # 304, which is free
            self.requests_counted -= 1
            return cached
        if method == "GET" and "etag" in headers:
            self._cache[key] = headers, reply
        return headers, reply

    def _url_of(self, path: str) -> str:
        if path.startswith(("/", "http")):
            return path
        return f"/repos/{self._workflow.repository}/{path}".rstrip("/")

    def write(self, method: str, path: str, needs: str, body: object = None) -> None:
        with_retries(partial(self.send, method, path, needs, body))

    def get(self, path: str, needs: str) -> Any:
        _, reply = with_retries(partial(self.send, "GET", path, needs))
        return reply

    def field(self, path: str, name: str, needs: str) -> str:
        """One field of the reply, as text. Empty if it is missing."""
        return _text_of(self.get(path, needs), name)

    def one(self, shape: type[_P], path: str, needs: str, **query: object) -> _P:
        def fetch() -> _P:
            _, reply = self.send("GET", path, needs, query=query)
            return _parse(shape, reply, path)

        return with_retries(fetch)

    def paged(self, shape: type[_P], path: str, needs: str, under: str | None = None, **query: object) -> Iterator[_P]:
        """A list's items, page by page for as long as they are asked for. `under` is the reply's key for them."""

        def fetch_page(number: int) -> tuple[list[_P], bool]:
            headers, items = self.send("GET", path, needs, query={**query, "per_page": 100, "page": number})
            if under and isinstance(items, dict):
                items = items.get(under)
            if not isinstance(items, list):
                raise unanswered(f"GET {path}", TypeError())
            has_next = 'rel="next"' in headers.get("link", "")
            return [_parse(shape, item, path) for item in items], has_next

        for number in itertools.count(1):
            items, has_next = with_retries(partial(fetch_page, number))
            yield from items
            if not items or not has_next:
                return

    def own_login(self) -> str | None:
        """Whom the token posts as. An App's token may not read `/user`, but GraphQL tells it."""
        try:
            return self.field("/user", "login", "")
        except GitHubError as error:
            if error.retryable:
                raise
        try:
            query = {"query": "{ viewer { login } }"}
            _, reply = with_retries(partial(self.send, "POST", self._requester.graphql_url, "", query))
            app_name = reply["data"]["viewer"]["login"].removesuffix("[bot]")
            return f"{app_name}[bot]"
        except (LookupError, TypeError):
            return None
        except GitHubError as error:
            if error.retryable:
                raise
            return None


def _text_of(reply: object, name: str) -> str:
    if not isinstance(reply, dict):
        return ""
    return str(reply.get(name) or "")


def _parse(shape: type[_P], reply: object, path: str) -> _P:
    try:
        return shape.model_validate(reply)
    except ValidationError as error:
        raise unanswered(f"GET {path}", error) from None
