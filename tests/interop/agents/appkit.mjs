// AppKit's own server, around a scripted model. Usage: node appkit.mjs PORT, from beside its node_modules.
import { createApp, server } from "@databricks/appkit";
import { agents, createAgent, tool } from "@databricks/appkit/beta";
import { z } from "zod";

const schema = z.object({ order: z.number() });
const tools = {
  refund: tool({ name: "refund", description: "Refund", schema, execute: () => "done" }),
  erase: tool({ name: "erase", description: "Erase", schema, annotations: { destructive: true }, execute: () => "done" }),
};

const model = {
  async *run(input, context) {
    const said = input.messages.filter((message) => message.role === "user").map((message) => message.content);
    const [verb, , order] = said.at(-1).split(" ");
    if (verb === "throw") throw new Error("out of coffee");
    if (verb === "fail") {
      yield { type: "message_delta", content: "Well" };
      yield { type: "status", status: "error", error: "out of coffee" };
    } else if (verb in tools) {
      const args = { order: Number(order) };
      yield { type: "message_delta", content: "One moment." };
      yield { type: "tool_call", callId: "call_1", name: verb, args };
      const result = await context.executeTool(verb, args);
      yield { type: "tool_result", callId: "call_1", result };
      yield { type: "message_delta", content: "The tool said: " };
      yield { type: "message_delta", content: result };
    } else {
      yield { type: "message", content: `You began with: ${said[0]}` };
    }
  },
};

await createApp({
  disableInternalTelemetry: true,
  client: { currentUser: { me: async () => ({ id: "1" }) } },
  cache: { storage: { healthCheck: async () => false } },
  plugins: [
    server({ host: "127.0.0.1", port: Number(process.argv[2]) }),
    agents({ dir: false, agents: { demo: createAgent({ instructions: "Help.", model, tools }) } }),
  ],
});
