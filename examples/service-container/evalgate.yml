target:
  protocol: http
  path: /chat
  body: {message: "{{ message }}"}
  reply: $.answer
  ready_timeout: 120 # the container may still be starting

evals:
  - id: quote
    send: What do 2 tents cost?
    assert:
      - number: 500
        extract: '\$([\d,.]*\d)'
