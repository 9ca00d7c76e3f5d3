"""Gives each traced target of a run its source of spans, and its programs the variables that lead there."""

from collections.abc import Mapping
from dataclasses import replace

from evalgate.base.records import Side
from evalgate.config.runtime import Runtime
from evalgate.targets.agent import Agent
from evalgate.targets.child import function_host
from evalgate.targets.config import ServerConfig
from evalgate.targets.target import Target
from evalgate.traces.agent import TracedAgent
from evalgate.traces.child import recorder
from evalgate.traces.receiver import RECORDING, Receiver
from evalgate.traces.remote import RemoteStore
from evalgate.traces.sources import SpanSource

_OTLP_PORT = 4318


class Tracing:
    """Each side and each program has a receiver of its own, so that a stray span is laid to the right one."""

    def __init__(self) -> None:
        self.sources: dict[tuple[Side, str], SpanSource] = {}  # by side and target; some share one
        self._by_port: dict[int, Receiver] = {}
        self._for_server: dict[Side, Receiver] = {}

    async def add_side(self, side: Side, targets: Mapping[str, Target], server: ServerConfig | None) -> None:
        for name, target in targets.items():
            config = target.config.traces
            if config is None:
                continue
            starts_app = server is not None and (side == "head" or target.tree is not None)
            source: SpanSource
            if config.url:
                source = RemoteStore(config)
            elif target.protocol.runs_from_workspace:
                source = await _listening(0, config.timeout, sends_before_reply=True)
            elif starts_app and side in self._for_server:
                source = self._for_server[side]
            elif starts_app:
                port = 0
                if side == "head" and server:  # an app that is already running cannot be told another
                    port = config.port or (_OTLP_PORT if server.reuse_existing else 0)
                source = self._for_server[side] = await self._for_app(port, config.timeout)
            else:
                source = await self._for_app(config.port or _OTLP_PORT, config.timeout)
            self.sources[side, name] = source

    async def _for_app(self, port: int, timeout_s: float) -> Receiver:
        if port in self._by_port:
            return self._by_port[port]
        receiver = await _listening(port, timeout_s, sends_before_reply=False)
        if port:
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


async def _listening(port: int, timeout_s: float, *, sends_before_reply: bool) -> Receiver:
    receiver = Receiver(timeout_s, sends_before_reply=sends_before_reply)
    await receiver.listen(port)
    return receiver
