"""Agents: what one is, and a file for each protocol that reaches one."""
