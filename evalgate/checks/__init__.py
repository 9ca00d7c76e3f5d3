"""Checks: what an eval asserts, and how a conversation is graded against it."""
