"""How JUnit reports are read. Those in reports/ are written in their runners' shapes; interop tests run others."""

from pathlib import Path

import pytest

from tests.repository import changes

pytestmark = pytest.mark.slow

REPORTS = Path(__file__).parent / "reports"
REGRESSION = {"mode": "regression"}
FAILS = '<failure type="AssertionError" message="wrong"/>'


@pytest.fixture
def report(project):
    def report(xml, *flags, code=0, command="cp given.xml out.xml", file="out.xml", **config):
        project.write("given.xml", xml)
        project.write("run.sh", f"{command}; exit {code}")
        project.config({"evals": [{"id": "t", "junit": {"command": "sh run.sh", "file": file}}], **config})
        return project.run(*flags)

    return report


def case(name, body="", classname="shop"):
    return f'<testcase classname="{classname}" name="{name}">{body}</testcase>'


def suite(*children, name=""):
    return f'<testsuite name="{name}">{"".join(children)}</testsuite>'


def tallies(run):
    """Each test's disposition, passes and trials."""
    cases = run.results["cases"]
    return {case["id"].rpartition("::")[2]: (case["disposition"], case["passes"], case["trials"]) for case in cases}


def failed_ids(run):
    return [check["id"] for check in run.attempts[0]["checks"] if check["passed"] is False]


@pytest.mark.parametrize(
    ("runner", "others"),
    [("surefire", ["raises", "skips"]), ("gradle", ["raises", "skips"]), ("gotestsum", ["skips"]), ("nextest", [])],
)
def test_a_report_gives_its_runners_counts_with_reruns_as_trials(report, runner, others):
    run = report((REPORTS / f"{runner}.xml").read_bytes(), code=1)
    found = {name.lower().removeprefix("test").removesuffix("()"): tally for name, tally in tallies(run).items()}
    assert found.pop("passes") == ("passed", 1, 1)
    assert found.pop("fails") == ("behavior_failure", 0, 2)
    assert found.pop("flaky") == ("passed", 1, 2)
    dispositions = {"raises": "infrastructure_failure", "skips": "skipped"}
    assert found == {name: (dispositions[name], 0, 0) for name in others}


@pytest.mark.parametrize("failing", range(3))
def test_three_runs_of_a_test_are_one_case(report, failing):
    runs = [case("x", FAILS if number == failing else "") for number in range(3)]
    run = report(suite(*runs, case("y")), gate={"min_pass_rate": 0.7})
    assert run.code == 1
    assert tallies(run) == {"x": ("behavior_failure", 2, 3), "y": ("passed", 1, 1)}


def test_a_runner_that_repeats_every_test_sets_the_repeats(report):
    run = report(suite(case("x"), case("x", FAILS), case("y"), case("y")), code=1)
    assert run.manifest["evals"][0]["repeats"] == 2
    assert tallies(run) == {"x": ("behavior_failure", 1, 2), "y": ("passed", 2, 2)}


def test_a_pass_after_a_failure_forgives_nothing_where_the_runner_did_not(report):
    run = report(suite(case("x", FAILS), case("x"), case("y", FAILS)), code=1)
    assert tallies(run)["x"] == ("behavior_failure", 1, 2)


def test_a_runners_retries_are_no_evidence_in_a_comparison(report):
    flaky = suite(case("x", '<flakyFailure type="AssertionError"/>'))
    report(flaky, "--out", "base")
    assert tallies(report(flaky, "--baseline", "base")) == {"x": ("passed", 1, 1)}


def test_namesakes_are_known_by_their_suites_in_any_order(report):
    def namesakes(**bodies):
        return suite(*(suite(case("works", body), name=name) for name, body in bodies.items()), case("other"))

    report(namesakes(refunds=FAILS, orders=""), "--repeats", 5, "--out", "base", gate=REGRESSION)
    run = report(namesakes(orders=FAILS, refunds=""), "--baseline", "base", gate=REGRESSION)
    assert run.code == 1
    assert changes(run)["t/orders::shop::works"] == "regressed"
    assert changes(run)["t/shop::other"] == "unchanged"


def test_a_known_failure_keeps_its_match_when_a_namesake_is_added(report):
    refunds = suite(case("works", FAILS), case("other"), name="refunds")
    report(suite(refunds), "--repeats", 5, "--out", "base", gate=REGRESSION)
    run = report(suite(suite(case("works"), name="orders"), refunds), "--baseline", "base", gate=REGRESSION)
    assert run.code == 0
    assert changes(run)["t/orders::shop::works"] == "new"


def test_a_test_is_not_lost_with_its_namesake(report):
    refunds = suite(case("works", FAILS), case("other"), name="refunds")
    report(suite(refunds, suite(case("works"), name="orders")), "--out", "base", code=1)
    run = report(suite(refunds), "--baseline", "base", code=1)
    lost = [name for name, disposition in run.dispositions.items() if disposition == "infrastructure_failure"]
    assert lost == ["t/orders::shop::works"]


def test_namesakes_that_nothing_tells_apart_have_the_same_ids_in_any_order(report):
    def jest(*cases):
        return f'<testsuites name="jest tests">{suite(*cases)}</testsuites>'

    expected = {"t/shop::x": "passed", "t/shop::x~2": "behavior_failure"}
    assert report(jest(case("x", FAILS), case("x"))).dispositions == expected
    assert report(jest(case("x"), case("x", FAILS))).dispositions == expected


@pytest.mark.parametrize(("skipped", "disposition"), [("todo", "skipped"), ("pytest.skip", "behavior_failure")])
def test_a_failure_beside_a_skip_counts_as_its_runner_counts_it(report, skipped, disposition):
    run = report(suite(case("x", f'<skipped type="{skipped}"/>{FAILS}'), case("y")))
    assert run.dispositions["t/shop::x"] == disposition


@pytest.mark.parametrize("file", ["reports/**/*.xml", "reports", "rep*"])
def test_a_folder_or_a_pattern_is_read_without_the_files_that_were_there(report, project, file):
    kept = project.write("reports/sample.xml", suite(case("old", FAILS)))
    project.write("second.xml", suite(case("y")))
    command = "mkdir -p reports/b; cp given.xml reports/a.xml; cp second.xml reports/b/; echo '<a/>' > reports/c.xml"
    run = report(suite(case("x")), "--repeats", 2, command=command, file=file)
    assert tallies(run) == {"x": ("passed", 2, 2), "y": ("passed", 2, 2)}
    assert kept.exists()


@pytest.mark.parametrize("escape", ["\x1b", "&#27;", "&#x1B;"])
def test_colours_and_control_characters_are_left_out(report, escape):
    run = report(suite(case("x", f"<failure>{escape}[31mwrong{escape}[0m\x00&#8;</failure>")))
    assert run.attempts[0]["checks"][0]["actual"] == "wrong"


def test_a_failure_is_known_by_the_code_that_failed(report, project):
    def failing_at(line, message, above=""):
        project.write("src/test/ShopTest.java", f"{above}assertEquals(200,\n  status);\nassertTrue(isPolite);")
        trace = f"AssertionError: {message}\n\tat org.Assert.fail(Assert.java:9)\n\tat Shop.x(ShopTest.java:{line})"
        return failed_ids(report(suite(case("x", f'<failure message="{message}">{trace}</failure>'))))

    assert failing_at(1, "was 503") == failing_at(2, "was 500, see ShopTest.java:4", above="// why\n")
    assert failing_at(1, "was 503") != failing_at(3, "was 503")
    assert failed_ids(report(suite(case("x", FAILS)))) == ["junit"]


@pytest.mark.parametrize("files", [["a/shop.test.js"], ["a/shop.test.js", "b/shop.test.js"], []])
def test_a_trace_from_another_machine_tells_failures_apart(report, project, files):
    for file in files:
        project.write(file, "expect(status).toBe(200);\nexpect(reply).toBe('right');")

    def failing_at(line):
        return failed_ids(report(suite(case("x", f'<failure message="no">at /app/shop.test.js:{line}:1</failure>'))))

    assert failing_at(1) != failing_at(2)


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("connect ECONNREFUSED 127.0.0.1:80", 3),
        ("429 Rate limit reached", 3),
        ("Request failed with status code 503", 3),
        ("expect(received).toBe(expected) 503 Connection error.", 1),
    ],
)
def test_a_plain_error_of_node_is_known_for_an_outage_by_how_it_starts(report, message, code):
    assert report(suite(case("x", f"<failure>Error: {message}\n    at ask (sdk.js:1:1)</failure>"))).code == code


@pytest.mark.parametrize(
    ("source", "skipped", "disposition"),
    [
        ("test.skipIf(!key)('llm');", "<skipped/>", "infrastructure_failure"),
        ("test.skip('llm');", "<skipped/>", "skipped"),
        ("test.skipIf(!key)('llm');", '<skipped type="pytest.xfail"/>', "skipped"),
    ],
)
def test_a_test_that_only_this_machine_skips_could_not_run(report, project, source, skipped, disposition):
    project.write("shop.test.js", "test.skipIf(!key)('llm');")
    report(suite(case("llm"), case("other")), "--out", "base")
    project.write("shop.test.js", source)
    run = report(suite(case("llm", skipped), case("other")), "--baseline", "base")
    assert run.dispositions["t/shop::llm"] == disposition


class TestVanishedTests:
    KEPT = (case("passes"), case("known", FAILS))

    @pytest.fixture(autouse=True)
    def baseline(self, report):
        report(suite(*self.KEPT, case("gone")), "--repeats", 5, "--out", "base", code=1, gate=REGRESSION)

    def compare(self, report, *flags, **options):
        gate = REGRESSION | {"max_infrastructure_rate": 0.5}
        return report(suite(*self.KEPT), "--baseline", "base", *flags, gate=gate, **options)

    def test_they_could_not_run_if_the_command_failed(self, report):
        run = self.compare(report, code=1)
        assert run.code == 3
        assert run.dispositions["t/shop::gone"] == "infrastructure_failure"
        assert not run.results["suite_changes"]["removed"]
        assert "1 test that the baseline graded did not run" in run.summary
        assert self.compare(report, "--resume", code=1).code == 3

    @pytest.mark.parametrize(("titles", "code"), [("passes known", 0), ("passes known gone", 3), ("passes", 3)])
    def test_the_files_of_tests_can_show_that_they_were_removed(self, report, project, titles, code):
        project.write("shop.test.js", "".join(f"test('{title}', check);\n" for title in titles.split()))
        assert self.compare(report, code=1).code == code

    def test_a_filter_that_leaves_them_out_does_not_miss_them(self, report):
        assert self.compare(report, "--filter", "passes", code=1).code == 0


def test_a_resumed_run_does_not_drop_a_failure_that_the_outage_hid(report):
    report(suite(case("input", "<error/>"), case("mean")), code=1)
    run = report(suite(case("input"), case("mean", FAILS)), "--resume", code=1)
    assert run.dispositions == {"t/shop::input": "passed", "t/shop::mean": "behavior_failure"}


def node(*cases):
    return f"<testsuites>{''.join(case(name, body, classname='test') for name, body in cases)}</testsuites>"


@pytest.mark.parametrize(("results", "code"), [("PFP", 0), ("FPP", 1), ("FP", 0), ("PPFP", 0), ("FPFP", 1)])
def test_namesakes_that_one_statement_makes_are_known_by_their_order(report, project, results, code):
    def rows(letters):
        return node(*(("answers", FAILS if letter == "F" else "") for letter in letters))

    project.write("shop.test.js", "for (const row of rows) test('answers', () => check(row));")
    report(rows("PFP"), "--repeats", 5, "--out", "base", gate=REGRESSION)
    assert report(rows(results), "--baseline", "base", gate=REGRESSION).code == code


@pytest.mark.parametrize(
    ("source", "reported", "code"),
    [
        ("test('a', f); test('b', f);", "a", 3),
        ("test('a', f); test('b', f);", "shop.test.js", 3),  # its process exited before either reported
        ("test('a', f);", "a", 0),
        ("test('a', f); // test('b', f);", "a", 0),
        ("test.only('a', f); test('b', f);", "a", 0),
    ],
)
def test_a_test_that_its_file_still_holds_is_not_taken_for_removed(report, project, source, reported, code):
    project.write("shop.test.js", "test('a', f); test('b', f);")
    report(node(("a", ""), ("b", "")), "--out", "base")
    project.write("shop.test.js", source)
    assert report(node((reported, "")), "--baseline", "base").code == code
