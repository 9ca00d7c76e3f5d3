// An agent of Vercel's `ai` package, around a scripted model.
import { ToolLoopAgent, tool } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { z } from "zod";

function script(prompt) {
  const said = prompt.filter(({ role }) => role === "user").map(({ content }) => content[0].text);
  if (prompt.at(-1).role === "tool") return { type: "text", text: `The tool said: ${prompt.at(-1).content[0].output.value}` };
  if (!said.at(-1).startsWith("refund")) return { type: "text", text: `You began with: ${said[0]}` };
  return { type: "tool-call", toolCallId: "c1", toolName: "refund", input: `{"order": ${said.at(-1).split(" ").at(-1)}}` };
}

const usage = { inputTokens: { total: 10 }, outputTokens: { total: 5 } };
const doGenerate = async ({ prompt }) => {
  const part = script(prompt);
  return { content: [part], finishReason: { unified: part.type === "text" ? "stop" : "tool-calls" }, usage, warnings: [] };
};
const refund = tool({ inputSchema: z.object({ order: z.number() }), execute: async () => "done" });
export const agent = new ToolLoopAgent({ model: new MockLanguageModelV3({ doGenerate }), tools: { refund } });
