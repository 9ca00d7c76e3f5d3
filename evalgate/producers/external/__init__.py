"""Suites that a team already has: promptfoo, pytest and anything that writes JUnit XML."""
