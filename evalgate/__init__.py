"""evalgate gates pull requests on AI-agent evals."""
