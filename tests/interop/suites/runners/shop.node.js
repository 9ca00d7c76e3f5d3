const { readFileSync } = require("node:fs");
const assert = require("node:assert");
const { describe, test } = require("node:test");

const reply = readFileSync("reply", "utf8");

describe("refunds", () => {
  test("works", () => {});
  test("fails", () => {
    assert.notEqual(reply, "down");
    assert.equal(reply, "right");
  });
});

describe("orders", () => {
  test("works", () => {});
  test("raises", () => undefined.reply);
  test.skip("skips", () => {});
  test("todo", { todo: true }, () => assert.fail("not yet"));
});
