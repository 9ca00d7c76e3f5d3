"""Serves each graph of answers_langgraph.py over AG-UI."""

import answers_langgraph
import shop_langgraph
from ag_ui_langgraph import LangGraphAgent, add_langgraph_fastapi_endpoint
from fastapi import FastAPI
from langgraph.checkpoint.memory import InMemorySaver

app = FastAPI()
for name in ("streaming", "nested", "structured", "direct", "hosted", "gives_up", "per_call"):
    graph = getattr(answers_langgraph, name).copy({"checkpointer": InMemorySaver()})
    add_langgraph_fastapi_endpoint(app, LangGraphAgent(name=name, graph=graph), f"/{name}")
shop = shop_langgraph.graph.copy({"checkpointer": InMemorySaver()})
add_langgraph_fastapi_endpoint(app, LangGraphAgent(name="shop", graph=shop), "/shop")
