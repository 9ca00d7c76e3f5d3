from unittest.mock import patch

from agents import Runner
from shop import agent


async def answer(message, messages):
    with patch("agents.lifecycle.RunHooksBase.on_llm_end") as heard:  # also after a handoff, and inside a tool
        result = await Runner.run(agent, messages)
    calls = [item for call in heard.call_args_list for item in call.args[-1].output if item.type.endswith("_call")]
    return {"reply": result.final_output, "tool_calls": calls, "usage": result.context_wrapper.usage}
