prompts: ["Say {{q}}", file://tell.txt]
providers: [file://provider.js]
defaultTest:
  vars: {gold: file://gold.txt}
tests:
  - file://rows.csv
  - vars: {q: refunds}
    assert: [{type: contains, value: "{{gold}}"}]
    assertScoringFunction: file://score.js
