"""Gives each traced target of a run its source of spans, and its programs the variables that lead there."""

from collections.abc import Mapping
from dataclasses import replace

from evalgate.base.records import Side
from evalgate.config.runtime import Runtime
from evalgate.targets.agent import Agent
from evalgate.targets.child import function_host
from evalgate.targets.config import ServerConfig, TracesConfig
from evalgate.targets.target import Target
from evalgate.traces.agent import TracedAgent
from evalgate.traces.child import recorder
from evalgate.traces.receiver import RECORDING, Receiver
from evalgate.traces.remote import RemoteStore
from evalgate.traces.sources import SpanSource

_OTLP_PORT = 4318
_ANY_PORT = 0


class Tracing:
    """Each side and each program has a receiver of its own, so that a stray span is blamed on the right one."""

    def __init__(self) -> None:
        self.sources: dict[tuple[Side, str], SpanSource] = {}  # by side and target; some share one
        self._by_port: dict[int, Receiver] = {}
        self._for_server: dict[Side, Receiver] = {}

    async def add_side(self, side: Side, targets: Mapping[str, Target], server: ServerConfig | None) -> None:
        for name, target in targets.items():
            if config := target.config.traces:
                self.sources[side, name] = await self._source_for(side, target, config, server)

    async def _source_for(
        self, side: Side, target: Target, config: TracesConfig, server: ServerConfig | None
    ) -> SpanSource:
        if config.url:
            return RemoteStore(config)
        if target.protocol.runs_from_workspace:
            return await _listening(_ANY_PORT, config.timeout, sends_before_reply=True)
        if server is None or (side != "head" and target.tree is None):  # this run does not start the app
            return await self._for_app(config.port or _OTLP_PORT, config.timeout)
        if side not in self._for_server:
            self._for_server[side] = await self._for_app(_port_for_server(side, config, server), config.timeout)
        return self._for_server[side]

    async def _for_app(self, port: int, timeout_s: float) -> Receiver:
        if port in self._by_port:
            return self._by_port[port]
        receiver = await _listening(port, timeout_s, sends_before_reply=False)
        if port != _ANY_PORT:
            self._by_port[port] = receiver
        return receiver

    def server_runtime(self, side: Side, runtime: Runtime) -> Runtime:
        if side not in self._for_server:
            return runtime
        return replace(runtime, tracing=self._for_server[side].variables())

    def agent_runtime(self, side: Side, target: Target, runtime: Runtime) -> Runtime:
        """A function's host loads the recorder. The variables of the team's own exporter stay as they are."""
        source = self.sources.get((side, target.name))
        if not isinstance(source, Receiver):
            return runtime
        variables = {function_host.RECORDER: recorder.__file__, recorder.RECEIVER: source.url}
        return replace(runtime, tracing=RECORDING | variables)

    def traced(self, side: Side, target: Target, agent: Agent) -> Agent:
        source = self.sources.get((side, target.name))
        if source is None:
            return agent
        return TracedAgent(agent, source, target.config.price)

    async def aclose(self) -> None:
        for source in set(self.sources.values()):
            await source.aclose()


def _port_for_server(side: Side, config: TracesConfig, server: ServerConfig) -> int:
    if side != "head":
        return _ANY_PORT
    if config.port:
        return config.port
    if server.reuse_existing:  # an app that is already running cannot be told another
        return _OTLP_PORT
    return _ANY_PORT


async def _listening(port: int, timeout_s: float, *, sends_before_reply: bool) -> Receiver:
    receiver = Receiver(timeout_s, sends_before_reply=sends_before_reply)
    await receiver.listen(port)
    return receiver
