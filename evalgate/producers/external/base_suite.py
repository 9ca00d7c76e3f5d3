"""An external suite as the base branch has it. It runs in that tree, and answers under this run's names."""

from collections.abc import Sequence

from evalgate.producers.external.tool import Order, Results, Tool
from evalgate.suite.matching import KnownCase, match_cases


class BaseSuite:
    def __init__(self, tool: Tool, ours: Results) -> None:
        """`ours` is this run's first."""
        self.tool = tool
        self._ours = dict(ours.plan or {})
        self._our_first = ours
        self._their_names: dict[str, str] = {}  # by ours
        self._first = Results()  # its outcomes are taken out as trials use them
        self._first_url: str | None = None

    async def discover(self, url: str | None, filters: Sequence[str]) -> None:
        """Raises ToolBroke."""
        self._first_url = url
        await self.tool.run(Order(url, None, filters), self._first)
        self._their_names = match_cases(self._our_first.known_cases(), self._first.known_cases())

    def graded_cases(self) -> list[KnownCase]:
        """Those that its first run graded, by its own names. Asked before any trial."""
        outcomes = self._first.outcomes
        cases = self._first.known_cases()
        return [case for case in cases if any(outcome.checks for outcome in outcomes.get(case.id, ()))]

    def add_lost(self, name: str, digest: str) -> None:
        """A case that this run has only from a baseline."""
        self._ours[name] = digest
        self._their_names[name] = name

    def has(self, name: str) -> bool:
        return name in self._their_names

    def defines_otherwise(self, name: str) -> bool:
        if not self.has(name):
            return False
        their_name = self._their_names[name]
        theirs = (self._first.plan or {})[their_name], self._first.details.get(their_name)
        return theirs != (self._ours[name], self._our_first.details.get(name))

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
