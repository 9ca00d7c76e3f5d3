"""Code that runs in the team's own environment, and so imports nothing of evalgate."""
