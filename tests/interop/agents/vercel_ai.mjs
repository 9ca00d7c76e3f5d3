// Vercel's `ai` package as a chat route uses it, around a scripted model. Usage: vercel_ai.mjs PORT
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { convertToModelMessages, isStepCount, simulateReadableStream, streamText, tool } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { z } from "zod";

const SIGNED = { model: { signature: "c2ln" } };
const usage = { inputTokens: { total: 10 }, outputTokens: { total: 5 } };
const finish = (unified) => ({ type: "finish", finishReason: { unified }, usage });
const say = (delta) => [{ type: "text-start", id: "0" }, { type: "text-delta", id: "0", delta }, { type: "text-end", id: "0" }];
const described = (file) => `${file.mediaType} ${Buffer.from(file.data.data, "base64").toString("hex")}`;

function script(prompt) {
  const parts = prompt.flatMap((message) => message.content);
  const said = prompt.filter((message) => message.role === "user").map((message) => message.content[0].text);
  const results = parts.filter((part) => part.type === "tool-result").map((part) => part.output.value ?? "denied");
  const [verb, , order] = said.at(-1).split(" ");
  // As Gemini does.
  if (parts.some((part) => part.type === "tool-call" && !part.providerOptions?.model)) throw new Error("no signature");
  if (verb === "fail") throw new Error("out of coffee");
  if (prompt.at(-1).role === "tool") return [...say(`The tool said: ${results.at(-1)}`), finish("stop")];
  if (verb === "files") return [...say(parts.filter((part) => part.type === "file").map(described).join(", ")), finish("stop")];
  if (!order) return [...say(verb === "recall" ? `Tools said: ${results}` : `You began with: ${said[0]}`), finish("stop")];
  const call = { toolCallId: `call_${said.length}`, toolName: verb, input: JSON.stringify({ order: Number(order) }) };
  return [{ type: "tool-call", ...call, providerMetadata: SIGNED }, finish("tool-calls")];
}

const model = new MockLanguageModelV4({
  doStream: async ({ prompt }) => ({ stream: simulateReadableStream({ chunks: script(prompt) }) }),
});
const inputSchema = z.object({ order: z.number() });
const tools = {
  refund: tool({ inputSchema, execute: async () => "done" }),
  erase: tool({ inputSchema, execute: async () => "done", needsApproval: true }),
  locate: tool({ inputSchema }),
};

createServer(async (request, response) => {
  if (request.method !== "POST") return response.writeHead(405).end();
  const messages = await convertToModelMessages((await json(request)).messages);
  const result = streamText({ model, tools, messages, stopWhen: isStepCount(5), experimental_toolApprovalSecret: "a secret" });
  result.pipeUIMessageStreamToResponse(response, { onError: (error) => error.message });
}).listen(Number(process.argv[2]), "127.0.0.1");
