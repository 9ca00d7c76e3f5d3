"""Any command that writes JUnit XML. The rules that all tools share are tested here, where a run is quickest."""

import pytest
from dotenv import dotenv_values

from tests.suites import numbered

pytestmark = pytest.mark.slow

# Run N of a side reports the Nth letter of each test's script, or its last.
SCRIPTED = """
    side=${EVALGATE_URL##*/}
    echo "$side" >> runs
    run=$(grep -c "^$side$" runs)
    { echo '<testsuite>'
      while read -r name script score; do
        letter=$(echo "$script" | cut -c "$run")
        case ${letter:-${script#"${script%?}"}} in
          F) body='<failure type="AssertionError" message="wrong"/>';;
          U) body='<error message="down"/>';;
          P) body="<properties><property name='quality' value='$score'/></properties>";;
          *) continue;;
        esac
        echo "<testcase classname='shop' name='$name' time='0.5'>$body</testcase>"
      done < "tests$side"
      echo '</testsuite>'; } > out.xml
"""
LIVE = ("--url", "http://127.0.0.1:9/head", "--baseline-url", "http://127.0.0.1:9/base")
REGRESSION = {"mode": "regression"}
FEW_RUNS = 25


class Suite:
    def __init__(self, project):
        self.project = project
        project.write("run.sh", SCRIPTED)
        self.configure()

    def configure(self, command="sh run.sh", own=(), more=(), **config):
        evals = [{"id": "web", "junit": {"command": command, "file": "out.xml"}, **dict(own)}, *more]
        self.project.config({"evals": evals, **config})

    def script(self, side="", **scripts):
        self.project.write(f"tests{side}", "".join(f"{name} {script}\n" for name, script in scripts.items()))

    def run(self, *arguments, env=None, **scripts):
        self.project.write("runs", "")
        self.script("head" if "--url" in arguments else "", **scripts)
        return self.project.run(*arguments, env=env)

    def reporting(self, xml, after="true", env=None):
        self.project.write("given.xml", xml)
        self.configure(f"cp given.xml out.xml; {after}", retries=0)
        return self.project.run(env=env)

    @property
    def runs(self):
        return len((self.project.folder / "runs").read_text().splitlines())


@pytest.fixture
def suite(project):
    return Suite(project)


def one(body, attributes=""):
    return f'<testsuites><testsuite><testcase name="a" {attributes}>{body}</testcase></testsuite></testsuites>'


def changes(run):
    return {case["id"]: case["change"] for case in run.results["cases"]}


def test_a_green_suite_runs_once_and_needs_no_target(suite):
    run = suite.run(a="P 4", b="P 5")
    assert run.code == 0
    assert suite.runs == 1
    assert run.dispositions == {"web/shop::a": "passed", "web/shop::b": "passed"}
    assert "tested `junit`" in run.summary
    assert "quality&nbsp;4.5" in run.summary


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("<failure/>", 1),
        *((f'<failure type="{kind}"/>', 1) for kind in ("AssertionError", "JestAssertionError", "testCodeFailure")),
        *((f'<failure type="{kind}"/>', 1) for kind in ("org.opentest4j.AssertionFailedError", "failure")),
        ('<failure type="RSpec::Expectations::ExpectationNotMetError"/>', 1),
        ('<error/><failure type="AssertionError"/>', 1),
        ('<failure type="Xunit.Sdk.EqualException"/>', 1),
        ('<failure type="Error" message="Snapshot `a 1` mismatched"/>', 1),
        ("<error/>", 3),
        *(
            (f'<failure type="{kind}"/>', 3)
            for kind in ("Error", "TypeError", "java.io.IOException", "httpx.ReadTimeout")
        ),
        *(
            (f'<failure type="{kind}"/>', 3)
            for kind in ("UnexpectedModelBehaviorError", "pydantic_ai.UsageLimitExceeded")
        ),
        ("<skipped/>", 3),
        ("<system-out>fine</system-out>", 0),
    ],
)
def test_only_an_assertion_is_behaviour(suite, body, code):
    assert suite.reporting(one(body)).code == code


@pytest.mark.parametrize(
    ("xml", "after", "said"),
    [
        ("", "true", "empty, cut short or no XML"),
        (one("")[:-20], "true", "empty, cut short or no XML"),
        ("<testsuites/>", "true", "holds no test"),
        ("<coverage><testcase/></coverage>", "true", "not JUnit's"),
        (one(""), "rm out.xml; echo no config", "Its log ends:\nno config"),
        (one(""), "exit 1", "in a way that no test"),
        (one("<failure/>"), "kill -9 $$", "was ended by signal 9"),
        (one("<failure/>"), "exit 137", "may lack tests"),
        ('<testsuite errors="1"><testcase name="a"/></testsuite>', "true", "in a way that no test"),
        ('<testsuite><error/><testcase name="a"/></testsuite>', "true", "in a way that no test"),
    ],
)
def test_a_report_that_may_not_be_whole_is_never_a_verdict(suite, xml, after, said):
    run = suite.reporting(xml, after)
    assert run.code == 3
    assert said in run.results["reasons"][0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_stale_report_is_no_pass(suite, project, encoding):
    project.write("out.xml", one("").encode(encoding))
    suite.configure("true")
    assert "did not write `out.xml`" in project.run().results["reasons"][0]


def test_a_file_that_is_no_report_is_not_removed(suite, project):
    kept = project.write("out.xml", "<project/>")
    suite.configure("true")
    assert project.run().code == 3
    assert kept.exists()


def test_names_are_one_line_each_and_distinct(suite):
    cases = '<testcase name="a&#10;b"/><testcase name="a b"/><testcase classname="c" name="c"/><testcase name="c"/>'
    assert list(suite.reporting(f"<testsuite>{cases}</testsuite>").dispositions) == [
        "web/a b",
        "web/a b~2",
        "web/c",
        "web/c~2",
    ]


def test_an_error_is_tried_again_if_that_is_asked_for_and_a_failure_never(suite):
    assert suite.run(a="UP").code == 3
    assert suite.runs == 1
    run = suite.run("--retries", 2, a="UP", b="FP")
    assert suite.runs == 2
    assert list(run.dispositions.values()) == ["passed", "behavior_failure"]


@pytest.mark.parametrize(("gate", "code"), [({}, 0), ({"thresholds": {"quality": 4}}, 3)])
def test_a_mean_does_not_pass_by_losing_scores(suite, gate, code):
    suite.configure(gate=gate)
    assert suite.run(a="P 5", b="P NaN").code == code


def test_a_key_that_the_tool_loads_itself_is_masked(suite, project):
    project.write(".env", 'export MY_API_KEY="sk-abcdefghijkl" # live')
    assert "abcdefg" not in suite.reporting(one('<failure message="bad key sk-abcdefghijkl"/>')).everything


@pytest.mark.parametrize(
    "written",
    [
        'DB_PASSWORD="walrus7 giraffe8 pelican9"',
        "DB_PASSWORD='walrus7 giraffe8 pelican9'",
        'SIGNING_KEY="walrus7-first\ngiraffe8-second\npelican9-third"',
        r'SIGNING_KEY="walrus7-first\ngiraffe8-second\npelican9-third"',
    ],
    ids=["double quotes", "single quotes", "several lines", "escaped line feeds"],
)
def test_a_secret_with_spaces_or_several_lines_in_the_env_file_is_masked(suite, project, written):
    project.write(".env", f"{written}\nGREETING='hello there, world'\n")
    secret, greeting = dotenv_values(project.folder / ".env").values()
    last_line = secret.splitlines()[-1]
    done = suite.reporting(one(f"<failure>refused {secret}, and then {last_line}, after {greeting}</failure>"))
    assert done.attempts[0]["checks"][0]["actual"] == "refused ***, and then ***, after hello there, world"
    assert "walrus7" not in done.everything
    assert "giraffe8" not in done.everything
    assert "pelican9" not in done.everything


@pytest.mark.parametrize(("script", "code"), [("P-", 3), ("-P", 3), ("PF", 1), ("P", 0)])
def test_repeats_are_of_the_same_tests(suite, script, code):
    assert suite.run("--repeats", 2, a="P", b=script).code == code


@pytest.mark.parametrize(("script", "change"), [("F", "regressed"), ("FP", "unchanged")])
def test_against_a_stored_baseline_it_gets_few_rounds(suite, script, change):
    suite.configure(gate=REGRESSION)
    suite.run("--repeats", 5, "--out", "base", a="P", b="P", gone="P")
    run = suite.run("--baseline", "base", a="P", b=script)
    assert run.code == (change == "regressed")
    assert changes(run)["web/shop::b"] == change
    assert 1 < suite.runs <= FEW_RUNS
    assert run.results["suite_changes"]["removed"] == ["web/shop::gone"]
    assert suite.project.evalgate("report", run.out).summary == run.summary


def test_a_case_that_stays_in_doubt_is_not_followed_for_ever(suite):
    suite.configure(gate=REGRESSION)
    suite.run("--repeats", 5, "--out", "base", a="P", b="P")
    run = suite.run("--baseline", "base", a="P", b="F" + "PF" * 40)
    assert changes(run)["web/shop::b"] == "undecided"
    assert suite.runs <= FEW_RUNS


@pytest.mark.parametrize(("base", "code"), [("P", 1), ("F", 0), ("U", 1), ("-", 1)])
def test_a_live_baseline_is_the_same_suite_with_another_url(suite, base, code):
    suite.configure(gate=REGRESSION)
    suite.script("base", a="P", b=base)
    assert suite.run(*LIVE, a="P", b="F").code == code


def test_a_baseline_whose_run_breaks_excuses_nothing(suite):
    suite.configure("sh run.sh; case $EVALGATE_URL in */base) kill -9 $$; esac", gate=REGRESSION)
    suite.script("base", a="P", b="F")
    run = suite.run(*LIVE, a="P", b="F")
    assert run.code == 1
    assert suite.runs == 2
    assert "The baseline excuses nothing" in run.summary


def test_a_suite_that_ignores_the_url_gets_no_live_baseline(suite, project):
    project.write("run.sh", f"echo '{one('<failure/>')}' > out.xml")
    project.write("node_modules/a/b.js", "EVALGATE_URL")
    for _ in range(2):  # nor does the first refusal's own text count
        run = project.run(*LIVE)
        assert run.code == 2
        assert "none of its files names `EVALGATE_URL`" in run.log
    assert "may not have tested the target's URL" in project.run(*LIVE[:2]).summary


@pytest.mark.parametrize(
    ("gate", "code"),
    [
        ({"min_pass_rate": 0.9}, 0),
        ({"min_pass_rate": 0.95}, 1),
        ({"min_pass_rate": 0, "thresholds": {"quality": 4}}, 1),
        ({"min_pass_rate": 0, "thresholds": {"other": 4}}, 3),
    ],
)
def test_floors_and_thresholds(suite, gate, code):
    suite.configure(gate=gate)
    assert suite.run(z="F", **dict.fromkeys("abcdefghi", "P 3")).code == code


def test_a_score_is_watched(suite):
    suite.configure(gate=REGRESSION | {"watch": {"quality": "2%"}})
    suite.script("base", **dict.fromkeys("abcdefghij", "P 5"))
    run = suite.run(*LIVE, **dict.fromkeys("abcdefghij", "P 3"))
    assert run.code == 1
    assert "`quality` got worse" in run.summary


def test_it_mixes_with_our_own_evals_and_filters_choose_among_both(suite, project, agent):
    suite.configure(more=[numbered(project, 2)], own={"tags": ["slow"]}, target={"url": f"{agent.url}/head"})
    suite.script("head", a="P", rows="F")

    def ran(*flags):
        return list(suite.run(*flags).dispositions), suite.runs

    assert ran() == (["web/shop::a", "web/shop::rows", "rows/0", "rows/1"], 1)
    assert ran("--filter", "rows/1") == (["rows/1"], 0)
    assert ran("--filter", "rows") == (["web/shop::rows", "rows/0", "rows/1"], 1)
    assert ran("--filter", "web/shop::a") == (["web/shop::a"], 1)
    assert ran("--tag", "slow") == (["web/shop::a", "web/shop::rows"], 1)
    assert suite.run("--filter", "absent").code == 2


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        (["--shard", "1/2"], "shard"),
        (["--regrade", "."], "regrade"),
        (["--max-calls", 5], "max_calls"),
        (["--max-cost", 1], "max_cost"),
    ],
)
def test_what_cannot_work_is_refused_by_name(suite, flags, name):
    run = suite.run(*flags, a="P")
    assert run.code == 2
    assert suite.runs == 0
    assert f"`{name}` cannot work for eval `web`" in run.log


@pytest.mark.parametrize("own", [{"send": "hi"}, {"assert": [{"contains": "a"}]}, {"timeout": 5}, {"pytest": "."}])
def test_keys_that_the_tool_would_not_heed_are_refused(suite, own):
    suite.configure(own=own)
    run = suite.run(a="P")
    assert run.code == 2
    assert "means nothing beside" in run.log


def test_a_skipped_eval_is_not_run(suite):
    suite.configure(own={"skip": "later"})
    assert suite.run(a="P").dispositions == {"web": "skipped"}
    assert suite.runs == 0


def test_the_deadline_ends_the_tool_and_resume_runs_it_again(suite, project):
    suite.configure("[ -e quick ] || sleep 60; sh run.sh")
    assert suite.run("--deadline", 0.3, a="P").code == 3
    project.write("quick", "")
    assert suite.run("--resume", a="P").dispositions == {"web/shop::a": "passed"}


def test_resume_keeps_a_failure_and_refuses_to_lose_it(suite):
    suite.run(a="F", b="U")
    assert suite.run("--resume", b="P").code == 2
    assert list(suite.run("--resume", a="P", b="P").dispositions.values()) == ["behavior_failure", "passed"]


def test_secrets_are_masked_even_where_the_tool_cut_them_short(suite):
    key = "sk-abcdefghijklmnopqrstuvwxyz"
    failure = f"<failure message=\"got '{key[:14]}...{key[-8:]}'\"/>"
    run = suite.reporting(one(failure, f'classname="{key}"'), env={"API_KEY": key})
    crashed = suite.reporting("", "echo $API_KEY; env | grep INPUT_", env={"API_KEY": key, "INPUT_TOKEN": "x"})
    assert "abcdefg" not in run.log + crashed.everything
    assert crashed.results["reasons"][0].endswith("Its log ends:\n***")


@pytest.mark.parametrize("after", ["true", "echo hidden words; exit 137"])
def test_a_private_run_keeps_what_the_tool_said_out(suite, project, after):
    project.write("given.xml", one('<failure message="hidden words"/>'))
    project.write("run.sh", f"cp given.xml out.xml; {after}")
    suite.configure(report={"private": True})
    run = project.run()
    assert run.code == (1 if after == "true" else 3)
    assert "hidden words" not in run.everything


def test_the_action_waits_for_a_preview_only_if_the_suite_reads_its_url(runner, project, github):
    suite = Suite(project)
    github.deploy(github.pulls[7]["head"]["sha"], "http://127.0.0.1:9/head")
    suite.script("head", a="P")
    assert runner.run().code == 0
    assert (project.folder / "runs").read_text() == "head\n"
    project.write("run.sh", f"echo '{one('')}' > out.xml")
    github.deployments.clear()
    assert runner.run().code == 0
    assert github.states()[-1] == "success"


def test_cases_that_fell_together_are_confirmed_in_those_few_rounds(suite):
    suite.configure(gate=REGRESSION)
    suite.run("--repeats", 5, "--out", "base", **dict.fromkeys("abcdefghijklmnop", "P"))
    run = suite.run("--baseline", "base", **dict.fromkeys("abcdefghijklm", "P"), **dict.fromkeys("nop", "FFP" * 5))
    assert run.code == 1
    assert suite.runs <= FEW_RUNS
    assert "regressed together" in run.summary
