"""An external suite as the base branch has it. It runs in that tree, and answers under this run's names."""

from collections.abc import Mapping, Sequence

from evalgate.producers.external.tool import Order, Results, Tool
from evalgate.suite.matching import KnownCase, match_cases


class BaseSuite:
    def __init__(self, tool: Tool, ours: Mapping[str, str]) -> None:
        """`ours` has the digest of each of this run's cases, by the tool's name for it."""
        self.tool = tool
        self._ours = dict(ours)
        self._their_names: dict[str, str] = {}  # by ours
        self._first = Results()  # its outcomes are taken out as trials use them
        self._first_url: str | None = None

    async def discover(self, url: str | None, filters: Sequence[str]) -> None:
        """Raises ToolBroke."""
        self._first_url = url
        await self.tool.run(Order(url, None, filters), self._first)
        self._their_names = match_cases(_known(self._ours), _known(self._first.plan or {}))

    def has(self, name: str) -> bool:
        return name in self._their_names

    def defines_otherwise(self, name: str) -> bool:
        return self.has(name) and (self._first.plan or {})[self._their_names[name]] != self._ours[name]

    async def run(self, order: Order, results: Results) -> None:
        """As a tool's."""
        wanted = {self._their_names[name]: trials for name, trials in (order.trials or {}).items()}
        theirs = self._first
        try:
            if order.url != self._first_url or not wanted.keys() <= theirs.outcomes.keys():
                theirs = Results()
                await self.tool.run(Order(order.url, wanted), theirs)
        finally:
            results.plan = self._ours
            for name in order.trials or ():
                results.outcomes[name] = theirs.outcomes.pop(self._their_names[name], [])


def _known(digests: Mapping[str, str]) -> list[KnownCase]:
    return [KnownCase(name, "", digest) for name, digest in digests.items()]
