"""Our pytest plugin. It is copied into the team's own Python, so it imports nothing else of evalgate."""
