import { expect, test } from "vitest";

test.for(["refund", "track"])("%s", async (content) => {
  const body = JSON.stringify({ messages: [{ content }] });
  const answer = await (await fetch(process.env.MODEL_URL, { method: "POST", body })).json();
  expect(answer.choices[0].message.content).toBe("right");
});
