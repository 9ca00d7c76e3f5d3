"""HTTP to agents, judges and MLflow."""
