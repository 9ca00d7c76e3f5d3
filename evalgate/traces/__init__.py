"""What an agent did, from its OpenTelemetry traces."""
