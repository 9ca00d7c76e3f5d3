evals:
  - {id: quality, pytest: tests/shop.py}
  - {id: web, junit: {command: "cp namesakes.xml out.xml; exit 1", file: out.xml}}
  - {id: retried, junit: {command: "cp retried.xml out.xml; exit 1", file: out.xml}}
gate: {mode: regression}
