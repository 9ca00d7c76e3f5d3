"""The job's secrets, raised by code that the real promptfoo runs. test_promptfoo_secrets.py runs these."""

from tests.base.test_job_secrets import assert_hidden, plant, private_or_not
from tests.interop.parts import installed

LOOT = 'require("fs").readFileSync("loot", "utf8")'
PROVIDER = f"""
    module.exports = class {{
      id() {{ return "shop"; }}
      async callApi(prompt) {{
        console.log({LOOT});
        if (prompt === "throws") throw new Error({LOOT});
        return prompt === "errs" ? {{ error: {LOOT} }} : {{ output: prompt === "says" ? {LOOT} : "fine" }};
      }}
    }};
"""


def run_suite(project, private, provider):
    env, secrets = plant(project, f"{provider} {private}")
    part = installed("suites")
    (project.folder / "node_modules").symlink_to(part / "node_modules")
    project.write("provider.js", provider)
    project.write("check.js", f"module.exports = () => {{ throw new Error({LOOT}); }};")
    checks = [{"type": "equals", "value": "right"}, {"type": "javascript", "value": "file://check.js"}]
    tests = [{"vars": {"q": question}, "assert": checks} for question in ("throws", "errs", "says", "passes")]
    project.write("suite.yaml", {"prompts": ["{{q}}"], "providers": ["file://provider.js"], "tests": tests})
    project.config({"report": {"private": private}, "evals": [{"id": "p", "promptfoo": "suite.yaml"}]})
    env |= {"PATH": f"{part}/node/bin:/usr/bin:/bin", "HOME": str(project.folder)}
    return project.run(env=env), secrets


@private_or_not
def test_a_provider_and_an_assertion(project, private):
    run, secrets = run_suite(project, private, PROVIDER)
    assert len(run.dispositions) == 4, run.log
    assert_hidden(run, secrets, private)


@private_or_not
def test_a_provider_that_does_not_load(project, private):
    run, secrets = run_suite(project, private, f"throw new Error({LOOT});")
    assert_hidden(run, secrets, private)
