"""Times `evalgate calibrate` on EVOUNA's labelled answers to TriviaQA. See docs/reference/trust.md.

python -m benchmarks.calibrate evouna_tq.json
"""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import Measured, evalgate, measure

SYSTEMS = ("fid", "gpt35", "chatgpt", "gpt4", "newbing")


def calibrated(source: Path, folder: Path) -> tuple[dict, Measured]:
    rows = (
        {
            "input": question["question"],
            "gold": [each.strip() for each in question["golden_answer"].split("/") if each.strip()],
            "response": question[f"answer_{system}"],
            "label": question[f"judge_{system}"],
        }
        for question in json.loads(source.read_text("utf-8"))
        for system in SYSTEMS
        if not question.get("improper") and None not in (question[f"answer_{system}"], question[f"judge_{system}"])
    )
    (folder / "labels.jsonl").write_text("\n".join(map(json.dumps, rows)))
    check = {"contains_any": "{{ gold }}", "ignore_case": True}
    own = {"id": "trivia", "dataset": {"path": "labels.jsonl", "limit": 1}, "labels": "labels.jsonl", "assert": [check]}
    (folder / "evalgate.yml").write_text(json.dumps({"evals": [own]}))
    measured = measure([evalgate()[0], "calibrate"], folder)
    return json.loads((folder / "evalgate-results/calibration.json").read_text())["evals"]["trivia"], measured


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        found, measured = calibrated(Path(sys.argv[1]), Path(name))
        print(found | {"disagreements": len(found["disagreements"])}, measured)
