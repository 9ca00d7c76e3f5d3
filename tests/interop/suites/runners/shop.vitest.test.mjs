import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";

const reply = readFileSync("reply", "utf8");

describe("refunds", () => {
  test("works", () => {});
  test("fails", () => {
    expect(reply).not.toBe("down");
    expect(reply).toBe("right");
  });
});

describe("orders", () => {
  test("works", () => {});
  test("raises", () => undefined.reply);
  test.skip("skips", () => {});
  test.todo("todo");
});
