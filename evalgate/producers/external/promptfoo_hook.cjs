// A promptfoo extension that picks among the tests that promptfoo has loaded. Its results are no source for a test:
// they mask some variables, and hold no function. promptfoo.py writes the order and reads the marks.
const fs = require("node:fs");

const NOBODY = { id: () => "evalgate", callApi: async () => ({ error: "listed by evalgate" }) };

function withMark(test, mark) {
  return { ...test, metadata: { ...test.metadata, evalgate: { ...test.metadata?.evalgate, ...mark } } };
}

function marked(test, index, suite) {
  const scoring = test.assertScoringFunction ?? suite.defaultTest?.assertScoringFunction;
  const assertions = [...(suite.defaultTest?.assert ?? []), ...(test.assert ?? [])];
  const values = assertions.flatMap((assertion) => assertion.assert ?? [assertion]).map(({ value }) => value);
  const functions = values.filter((value) => typeof value === "function").map(String);
  return withMark(test, { test: index, scoring: scoring && String(scoring), functions });
}

// promptfoo runs a test once for each value of a list variable, on each prompt and provider.
function narrowed(test, wanted, suite) {
  const copy = { ...test, vars: { ...test.vars } };
  if (suite.prompts.some((prompt) => prompt.label === wanted.prompt)) {
    copy.prompts = [wanted.prompt];
  }
  if (suite.providers.some((provider) => (provider.label || provider.id()) === wanted.provider)) {
    copy.providers = [wanted.provider];
  }
  if (test.options?.transformVars || suite.defaultTest?.options?.transformVars) {
    return copy;
  }
  for (const [name, values] of Object.entries({ ...suite.defaultTest?.vars, ...test.vars })) {
    if (Array.isArray(values) && typeof wanted.vars[name] === "string" && values.includes(wanted.vars[name])) {
      copy.vars[name] = values.filter((value) => value === wanted.vars[name]);
    }
  }
  return copy;
}

module.exports = function (hookName, context) {
  if (hookName !== "beforeAll") {
    return context;
  }
  const { suite } = context;
  const folder = process.env.EVALGATE_HOOK_FOLDER;
  const passRate = suite.env?.PROMPTFOO_PASS_RATE_THRESHOLD ?? process.env.PROMPTFOO_PASS_RATE_THRESHOLD;
  if (passRate) {
    fs.writeFileSync(`${folder}/pass-rate`, String(passRate));
  }
  // The team's own hooks and scenarios may tie tests together. With no marks, the suite always runs whole.
  if (suite.extensions.length > 1 || suite.scenarios) {
    return context;
  }
  const order = JSON.parse(fs.readFileSync(`${folder}/order.json`, "utf8"));
  const declared = suite.tests?.length ? suite.tests : [{}];
  const tests = declared.map((test, index) => marked(test, index, suite));
  if (order.list) {
    suite.tests = tests.map((test) => ({ ...test, provider: NOBODY, providerOutput: undefined }));
  } else if (order.select?.every((wanted) => wanted.test < tests.length)) {
    suite.tests = order.select.map((wanted, item) => withMark(narrowed(tests[wanted.test], wanted, suite), { item }));
  } else {
    suite.tests = tests;
  }
  return context;
};
