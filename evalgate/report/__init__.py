"""Draws a decided run as Markdown, HTML, JUnit, JSON and terminal text."""
