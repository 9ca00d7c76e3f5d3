const { readFileSync } = require("node:fs");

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
});
