const { readFileSync } = require("node:fs");
const assert = require("node:assert");

const reply = readFileSync("reply", "utf8");

describe("refunds", () => {
  it("works", () => {});
  it("fails", () => {
    assert.notEqual(reply, "down");
    assert.equal(reply, "right");
  });
});

describe("orders", () => {
  it("works", () => {});
  it("raises", () => undefined.reply);
  it.skip("skips", () => {});
});
