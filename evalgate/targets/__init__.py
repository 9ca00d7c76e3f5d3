"""Talking to agents: one HTTP transport, and a dialect for each protocol."""
