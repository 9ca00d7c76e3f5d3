gate: {min_pass_rate: 0.5}
python: []
evals:
  - id: web
    junit: {command: "echo ran >> runs.log; cp web.xml out.xml", file: out.xml}
