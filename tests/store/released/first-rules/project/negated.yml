target: {url: http://agent.test, model: shop}
judge: {url: http://judge.test, model: grader}
concurrency: 1
evals:
  - id: morning
    send: Good morning
    assert: &checks
      - {closed_qa: Is rude., not: true, name: civil}
      - {closed_qa: Is polite., not: true, soft: true, name: blunt}
      - {closed_qa: Is polite., name: polite}
  - id: evening
    send: Good evening
    assert: *checks
