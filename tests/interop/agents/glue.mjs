import { json } from "node:stream/consumers";
import { agent } from "./shop.mjs";

const { messages } = await json(process.stdin);
const result = await agent.generate({ messages });
const calls = result.steps.flatMap((step) => step.toolCalls);
console.log(JSON.stringify({ reply: result.text, tool_calls: calls, usage: result.totalUsage }));
