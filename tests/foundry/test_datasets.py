"""How rows reach Foundry, and what is recorded of that."""

import hashlib

from tests.fakes.foundry import SIGNATURE, refusal
from tests.fakes.server import Response
from tests.foundry.team import questions

NO_STORAGE = Response(status=403, headers={"x-ms-error-code": "AuthorizationPermissionMismatch"})


def lineage(run):
    (only,) = run.results["datasets"]
    return only


def test_rows_are_uploaded_once_under_the_files_name_and_their_hash(team, foundry):
    run = team.write(rows=2, sync="auto").run()
    (content,) = foundry.blobs.values()
    version = f"sha256-{hashlib.sha256(content).hexdigest()[:16]}"
    identity = foundry.datasets["rows", version]["id"]
    assert lineage(run).items() >= {"mode": "foundry", "name": "rows", "version": version, "id": identity}.items()
    assert foundry.runs[0].source["source"] == {"type": "file_id", "id": identity}
    assert version in run.file("report.html")
    assert SIGNATURE not in run.everything + str(foundry.datasets)
    assert lineage(team.run("--agent", "support:2"))["id"] == identity
    assert len(foundry.storage.requests) == 1
    assert lineage(team.write(rows=3, sync="auto").run())["version"] != version


def test_inline_touches_no_dataset(team, foundry):
    assert lineage(team.write(sync="inline").run())["mode"] == "inline"
    assert not [each for each in foundry.server.requests if "/datasets" in each.path]


def test_a_version_that_another_job_registered_meanwhile_is_reused(team, foundry):
    foundry.fail("PATCH", "", lambda answer: (answer(), answer())[1])
    run = team.write(sync="foundry").run()
    assert (run.code, lineage(run)["mode"]) == (0, "foundry")


def test_a_blob_left_by_an_upload_that_died_is_registered(team, foundry):
    foundry.fail("PATCH", "", refusal(500, "InternalError", retry_after=0), times=1)
    assert team.write(sync="foundry").run().code == 0
    assert (len(foundry.storage.requests), len(foundry.datasets)) == (2, 1)


def test_auto_falls_back_with_its_reason_and_foundry_does_not(team, foundry):
    foundry.fail("PUT", "", NO_STORAGE)
    run = team.write(sync="auto").run()
    assert (run.code, lineage(run)["mode"]) == (0, "inline")
    assert "AuthorizationPermissionMismatch" in lineage(run)["fallback_reason"]
    assert "AuthorizationPermissionMismatch" in run.file("report.html")
    strict = team.write(sync="foundry").run()
    assert (strict.code, len(foundry.runs)) == (3, 1)
    assert SIGNATURE not in run.everything + strict.everything


def test_auto_does_not_hide_a_refused_token(team, foundry):
    foundry.fail("GET", "/datasets/.*", refusal(401, "Unauthorized"))
    assert (team.write(sync="auto").run().code, foundry.runs) == (3, [])


def test_a_pinned_version_never_stands_in_for_other_rows(team, foundry):
    pinned = {"mode": "foundry", "name": "golden", "version": "7"}
    assert team.write(rows=2, sync=pinned).run().code == 0
    assert team.run("--filter", "faq/q1").code == 0
    assert [(name, version[:2]) for name, version in foundry.datasets] == [("golden", "7"), ("golden", "7-")]
    edited = team.write(rows=[questions(1)[0], {"id": "q1", "query": "edited"}], sync=pinned).run()
    assert edited.dispositions == {"faq/q0": "passed", "faq/q1": "infrastructure_failure"}
    assert "choose another" in edited.summary


def test_collected_answers_are_never_taken_from_an_earlier_upload(team, foundry, agent):
    foundry.score = lambda _, inputs: 1 if inputs["response"] == "garbled" else 5
    team.write(target={"url": agent.url}, sync={"mode": "foundry", "version": "7"})
    assert team.run().code == 0
    agent.reply = lambda _: "garbled"
    assert team.run().code == 1
    assert [name for name, _ in foundry.datasets] == ["rows-answers"] * 2
