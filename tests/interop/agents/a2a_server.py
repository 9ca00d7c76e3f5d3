"""a2a-sdk's server, around a scripted executor. Usage: a2a_server.py PORT VERSION"""

import sys

import uvicorn
from a2a.helpers import new_task_from_user_message, new_text_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface
from starlette.applications import Starlette


class Scripted(AgentExecutor):
    def __init__(self):
        self.first = {}

    async def execute(self, context, event_queue):
        said = context.get_user_input()
        first = self.first.setdefault(context.context_id, said)
        if said == "hello":
            await event_queue.enqueue_event(new_text_message("Hello.", context_id=context.context_id))
            return
        if said == "files":
            files = [f"{part.media_type} {part.raw.hex()}" for part in context.message.parts if part.raw]
            await event_queue.enqueue_event(new_text_message(", ".join(files), context_id=context.context_id))
            return
        if not context.current_task:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work(task.new_agent_message([new_text_part("Working on it.")]))
        if said == "fail":
            await task.failed(task.new_agent_message([new_text_part("out of coffee")]))
        elif said == "refund":
            await task.add_artifact([new_text_part("A draft.")])
            await task.requires_input(task.new_agent_message([new_text_part("Which order?")]))
        else:
            opening = "The same task began with: " if context.current_task else "You began with: "
            await task.add_artifact([new_text_part(opening)], artifact_id="answer")
            await task.add_artifact([new_text_part(first)], artifact_id="answer", append=True, last_chunk=True)
            await task.complete()

    async def cancel(self, context, event_queue):
        raise NotImplementedError


port, version = int(sys.argv[1]), sys.argv[2]
card = AgentCard(
    name="scripted",
    description="Answers by a script.",
    version="1",
    capabilities=AgentCapabilities(streaming=True),
    supported_interfaces=[
        AgentInterface(url=f"http://127.0.0.1:{port}/rpc", protocol_binding="JSONRPC", protocol_version=version)
    ],
)
handler = DefaultRequestHandler(agent_executor=Scripted(), task_store=InMemoryTaskStore(), agent_card=card)
routes = [*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/rpc", enable_v0_3_compat=version == "0.3")]
uvicorn.run(Starlette(routes=routes), host="127.0.0.1", port=port, log_level="warning")
