"""Configs that an echoing agent passes."""

EVALS = """\
evals:
  - id: sum
    send: "4"
    assert: [{equals: "4"}]
  - id: greeting
    tags: [smoke]
    send: hello
    assert: [{contains: hello}]
"""
SUITE = EVALS + "retries: 0\n"
REGRESSION = SUITE + "gate: {mode: regression}\n"


def wrong_sum(message):
    return "5" if message == "4" else message
