targets:
  good: {url: http://agent.test, model: shop}
  bad: {url: http://broken.test, model: shop}
concurrency: 1
gate: {min_pass_rate: 0.75}
evals:
  - {id: greets, send: Hello, assert: [{contains: Hello}]}
  - {id: ships, send: Order 7 has shipped, assert: [{contains: shipped}]}
