"""How settings are written and read: options, YAML, variables and templates."""
