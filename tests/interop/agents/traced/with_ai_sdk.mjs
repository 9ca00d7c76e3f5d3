import { openai } from "@ai-sdk/openai";
import { ToolLoopAgent, tool } from "ai";
import { z } from "zod";

const model = (name) => openai[process.env.API](name);
const ofOrder = (outcome) => tool({ inputSchema: z.object({ order: z.string() }), execute: ({ order }) => `${order}: ${outcome}` });
const clerk = new ToolLoopAgent({ model: model("clerk"), tools: { refund: ofOrder("refunded") } });
const ask_clerk = tool({
  inputSchema: z.object({ input: z.string() }),
  execute: async ({ input }) => (await clerk.generate({ prompt: input })).text,
});

export const agent = new ToolLoopAgent({ model: model("desk"), tools: { lookup_order: ofOrder("shipped"), ask_clerk } });
