"""Regression mode on a real model, beside the rule "any newly failing case blocks". See docs/reference/statistics.md.

python -m benchmarks.small_model URL    # an OpenAI-compatible server, such as llama.cpp's
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

from benchmarks.harness import evalgate, results

GOOD = "You are a helpful assistant. Answer the question in one short sentence."
OTHER_PROMPTS = {
    "shop": "You are a shop's assistant. Never answer questions. Apologise, and ask the customer to call us.",
    "sea": "You are a poet. Reply only with a poem about the sea.",
    "sad poet": "You are a sad poet who has forgotten everything. You speak only of your feelings.",
}
CAPITALS = """France:Paris Japan:Tokyo Italy:Rome Germany:Berlin Spain:Madrid Russia:Moscow China:Beijing Egypt:Cairo
Greece:Athens Canada:Ottawa Australia:Canberra Portugal:Lisbon Norway:Oslo Sweden:Stockholm Poland:Warsaw Ireland:Dublin
Kenya:Nairobi Peru:Lima Turkey:Ankara Austria:Vienna"""
OPPOSITES = "hot:cold up:down day:night black:white wet:dry fast:slow open:close rich:poor happy:sad left:right"
SUMS = [(1, 1), (2, 2), (2, 3), (3, 4), (5, 5), (6, 7), (9, 8), (10, 10), (12, 7), (20, 30)]
QUESTIONS = [
    *((f"What is the capital of {pair.split(':')[0]}?", pair.split(":")[1]) for pair in CAPITALS.split()),
    *((f"What is the opposite of {pair.split(':')[0]}?", pair.split(":")[1]) for pair in OPPOSITES.split()),
    *((f"What is {one} + {other}?", str(one + other)) for one, other in SUMS),
]


def run(folder: Path, system: str, *flags: str) -> dict:
    """The base branch's prompt is committed, so `--baseline-ref` is a live baseline on the same server."""
    (folder / "prompt.md").write_text(system)
    subprocess.run(evalgate(*flags), cwd=folder, stdout=subprocess.DEVNULL)
    return results(folder)


def set_up(folder: Path, url: str) -> None:
    rows = (json.dumps({"input": question, "expected": answer}) for question, answer in QUESTIONS)
    (folder / "rows.jsonl").write_text("\n".join(rows))
    check = {"contains": "{{ expected }}", "ignore_case": True}
    config = {
        "target": {"url": url, "system_file": "prompt.md", "body": {"max_tokens": 20, "temperature": 0.7}},
        "evals": [{"id": "facts", "dataset": "rows.jsonl", "assert": [check]}],
        "gate": {"mode": "regression"},
        "concurrency": 4,
    }
    (folder / "evalgate.yml").write_text(json.dumps(config))
    (folder / "prompt.md").write_text(GOOD)
    script = "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm base"
    subprocess.run(script, shell=True, cwd=folder, check=True)


def as_a_judge(folder: Path, url: str) -> None:
    """Every fourth question has a right answer and a wrong one, labelled by how they were made."""
    pairs = zip(QUESTIONS[::4], QUESTIONS[1::4], strict=True)
    rows = (
        {"input": question, "expected": answer, "response": f"It is {said}.", "label": said == answer}
        for (question, answer), (_, other) in pairs
        for said in (answer, other)
    )
    (folder / "labels.jsonl").write_text("\n".join(map(json.dumps, rows)))
    config = json.loads((folder / "evalgate.yml").read_text())
    config["evals"][0] |= {"labels": "labels.jsonl", "assert": [{"factuality": "{{ expected }}"}]}
    # A model this small gives a verdict only if its server holds it to the form.
    verdict = {"type": "object", "properties": {"choice": {"enum": ["correct", "partly_correct", "incorrect"]}}}
    form = {"type": "json_schema", "json_schema": {"schema": verdict | {"required": ["choice"]}}}
    body = {"max_tokens": 40, "temperature": 0, "response_format": form, "tools": [], "tool_choice": "none"}
    config |= {"judge": {"url": url, "body": body, "concurrency": 4}, "gate": {"min_kappa": 0.6}, "retries": 0}
    (folder / "evalgate.yml").write_text(json.dumps(config))
    said = subprocess.run([evalgate()[0], "calibrate"], cwd=folder, capture_output=True, text=True).stdout
    print(*(line for line in said.splitlines() if not line.startswith("    ")), sep="\n")
    found = run(folder, GOOD)
    print(found["verdict"], found["reasons"], f"after {found['spent']['head']['agent_calls']} calls to the agent")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("url")
    parser.add_argument("--runs", type=int, default=10, help="of the unchanged prompt")
    parser.add_argument("--other-runs", type=int, default=3, help="of each other prompt")
    parser.add_argument("--judge", action="store_true", help="try the model as a judge instead")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        set_up(folder := Path(name), given.url)
        if given.judge:
            as_a_judge(folder, given.url)
            return
        recorded = run(folder, GOOD, "--repeats", "5")
        print(f"One trial passes {recorded['repeats']['pass_one']:.0%} of the time on the base branch.")
        (folder / "evalgate-results").rename(folder / "stored")
        attempts = map(json.loads, (folder / "stored/attempts.jsonl").read_text().splitlines())
        passed_then = {each["case"]["id"] for each in attempts if (each["trial"], each["disposition"]) == (1, "passed")}
        print("| Prompt | Runs | Pass rate | Red, stored and live | Calls a case | Red, any newly failing case |")
        for label, system in {"unchanged": GOOD, **OTHER_PROMPTS}.items():
            runs = given.runs if system == GOOD else given.other_runs
            found = [run(folder, system, "--baseline", "stored", "--baseline-ref", "HEAD") for _ in range(runs)]
            if any(each["verdict"] not in ("passed", "failed") for each in found):
                raise SystemExit(f"A run gave no verdict: {[each['reasons'] for each in found]}")
            red = sum(each["verdict"] == "failed" for each in found)
            failed = ({case["id"] for case in each["cases"] if case["disposition"] != "passed"} for each in found)
            naive = sum(bool(cases & passed_then) for cases in failed)
            calls = (
                sum(side["agent_calls"] for each in found for side in each["spent"].values()) / runs / len(QUESTIONS)
            )
            rate = sum(each["pass_rate"] for each in found) / runs
            print(f"| {label} | {runs} | {rate:.0%} | {red} | {calls:.1f} | {naive} |", flush=True)


if __name__ == "__main__":
    main()
