target:
  protocol: ai-sdk
  path: /api/chat
  headers:
    x-vercel-protection-bypass: ${VERCEL_AUTOMATION_BYPASS_SECRET}
  # A discovered preview gets that secret only if its host matches. Keep the pattern as narrow as you can.
  allowed_hosts: ["shop-*-acme.vercel.app"]

evals:
  - id: refund
    critical: true
    turns:
      - send: I want my money back for order 42.
        assert:
          - called_tool: refund
            with: {order: 42}
      - send: How long will it take?
        assert:
          - matches: '\d+ days'
