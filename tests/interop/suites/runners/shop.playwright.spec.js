const { readFileSync } = require("node:fs");
const { expect, test } = require("@playwright/test");

const reply = readFileSync("reply", "utf8");

test.describe("refunds", () => {
  test("works", () => {});
  test("fails", () => {
    expect(reply).not.toBe("down");
    expect(reply).toBe("right");
  });
});

test.describe("orders", () => {
  test("works", () => {});
  test("raises", () => undefined.reply);
  test.skip("skips", () => {});
  test("flaky", () => expect(test.info().retry).toBe(1));
});
