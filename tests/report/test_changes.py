from xml.etree import ElementTree

import cmarkgfm

from evalgate import pipeline
from evalgate.report.comment import MOST_BYTES, render_comment
from evalgate.report.junit import render_junit
from tests.report.pull_requests import HOURS, ORDERS, REFUND, RUN_URL, as_on_a_pull_request, configure, shop
from tests.report.records import check, stored, turn


def junit(run):
    suite = ElementTree.fromstring(run.file("junit.xml"))[0]
    outcomes = {case.get("name"): [child.tag for child in case] for case in suite}
    return outcomes, (suite.get("failures"), suite.get("skipped"))


def test_excused_failures_do_not_make_a_green_gate_look_red(scene):
    scene.store(faq="F")
    run = scene.against_stored(faq="F")
    assert run.code == 0
    assert "❌" not in run.summary
    assert "| Blocks" not in run.summary
    assert "FAIL" not in run.log
    assert junit(run) == ({"refund": [], "faq": ["skipped"], "track": []}, ("0", "1"))


def test_excused_failures_do_not_look_like_the_cause_of_a_red_gate(scene):
    scene.store(refund="F")
    run = scene.against_stored(refund="F", track="F")
    assert (
        run.summary.index("wrong about track") < run.summary.index("<details>") < run.summary.index("wrong about ref")
    )
    assert "--filter track" in run.summary
    assert [line for line in run.log.splitlines() if line.startswith("FAIL")] == [
        "FAILED  track (regressed: passed 5 of 5 times on the baseline, 0 of 7 times now)"
    ]
    assert junit(run)[0] == {"refund": ["skipped"], "faq": [], "track": ["failure"]}


def test_junit_shows_a_red_gate_whose_only_failures_are_excused(scene):
    scene.suite(gate={"thresholds": {"total_tokens": "<1"}})
    scene.store(faq="F")
    outcomes, _ = junit(scene.against_stored(faq="F"))
    assert outcomes["gate"] == ["failure"]
    assert outcomes["faq"] == ["skipped"]


def test_junit_fails_an_already_failing_case_that_misses_a_threshold(scene):
    scene.suite(gate={"thresholds": {"equals": ">=0.9"}})
    scene.store(faq="F")
    outcomes, _ = junit(scene.against_stored(faq="F"))
    assert outcomes == {"refund": [], "faq": ["failure"], "track": []}


def test_a_failure_that_the_pass_rate_allows_is_explained_and_not_called_known(scene):
    scene.suite(gate={"mode": "all", "min_pass_rate": 0.5})
    run = scene.run(faq="F")
    assert run.code == 0
    assert junit(run) == ({"refund": [], "faq": ["skipped"], "track": []}, ("0", "1"))
    assert "FAILED  faq (does not block)" in run.log
    assert "wrong about faq" in run.log
    assert "1 failure that does not block" in run.summary
    assert "--filter faq" in run.summary
    for text in (run.log, run.summary, run.file("junit.xml"), run.file("report.html")):
        assert "known" not in text


def test_junit_keeps_any_text_as_text(tmp_path):
    failed = check(False, expected='to equal "a\nb"')
    answer = {"turns": [turn("<a>&\x00]]>\uffff")], "checks": [failed]}
    report = pipeline.build_report(stored(tmp_path, 1, lambda _: answer, ids='"\x1b<{}', name="</testsuite>"))
    root = ElementTree.fromstring("".join(render_junit(report)).encode())
    case = root.find("testsuite/testcase")
    assert root.get("name") == "evalgate/</testsuite>"
    assert case.get("name") == '"\ufffd<0'
    assert case.find("failure").get("message") == 'equals: expected to equal "a\nb"'
    assert "got: <a>&\ufffd]]>\ufffd" in case.find("failure").text


def test_figures_show_both_sides_the_difference_and_an_interval(scene):
    scene.suite("a b c d e f", target={"price": {"input_per_mtok": 1000, "output_per_mtok": 2000}})
    scene.store(a="F")
    run = scene.against_stored()
    assert r"| Trials passed | 83.3% | 100% | \+16.7 pts | −41.1 pts to +16.7 pts |" in run.summary
    assert r"| Cost per trial | \$0.0200 | \$0.0200 | \$0.0000 |" in run.summary
    shifts = run.results["comparison"]["shifts"]
    assert [(shift["name"], shift["cases"]) for shift in shifts] == [
        (name, 6) for name in ("pass_rate", "equals", "latency_s", "total_tokens", "cost_usd")
    ]


def test_too_few_cases_give_no_interval_for_latency(scene):
    scene.store()
    run = scene.against_stored()
    assert [shift["interval"] is None for shift in run.results["comparison"]["shifts"]] == [False, True, True, True]
    assert "too few cases" in run.summary


def test_repeats_report_pass_k_and_flaky_cases_and_are_not_extra_cases(scene):
    scene.suite("refund faq", gate={"mode": "all"})
    run = scene.run("--repeats", 4, refund="PF")
    assert (run.code, scene.head.messages.count("refund"), sum(run.results["counts"].values())) == (1, 4, 2)
    assert run.results["repeats"] == {"repeats": 4, "pass_all": 0.5, "pass_one": 0.75, "flaky": 1}
    for text in (run.summary, run.log):
        assert "flaky: passed 2 of 4 times" in text
        assert "50% of cases passed every time, and 75% of trials passed" in text


def test_a_large_hostile_comparison_fits_and_stays_text(scene):
    def rows(numbers):
        return [{"id": f"@all|`<img src=x>{number}" + "é" * 90, "input": f"q{number}"} for number in numbers]

    scene.suite("big", edits={"big": {"dataset": "rows.jsonl", "send": "{{ input }}"}})
    scene.project.write("rows.jsonl", rows(range(160)))
    scene.store(repeats=1, **{f"q{number}": "F" for number in range(60)})
    scene.project.write("rows.jsonl", rows(range(20, 130)))
    run = scene.against_stored(**{f"q{number}": "F" for number in range(30, 130)})
    assert len(run.summary.encode()) <= MOST_BYTES
    assert "63.6% of trials passed on the baseline, 9.1% now" in run.summary
    assert "50 cases removed" in run.summary
    page = cmarkgfm.github_flavored_markdown_to_html(run.summary, cmarkgfm.cmark.Options.CMARK_OPT_UNSAFE)
    assert "<img" not in page
    assert page.count("@all") == page.count("<code>big/@all") + page.count("--filter 'big/@all")


def test_a_fixed_and_a_new_case_link_into_the_report(project):
    configure(project, evals=[REFUND, ORDERS])
    with shop(days=7) as before, shop() as now:
        project.run("--url", before.url, "--repeats", 5, "--out", "main")
        configure(project, evals=[REFUND, ORDERS, HOURS])
        run = project.run("--url", now.url, "--baseline", "main")

    comment = render_comment(as_on_a_pull_request(run.out))

    assert f"**1 fixed:** [`refund`]({RUN_URL}/artifacts/1#case=refund)" in comment
    assert f"**1 new:** [`hours`]({RUN_URL}/artifacts/1#case=hours)" in comment
