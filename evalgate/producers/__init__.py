"""What answers a trial: an agent, a stored answer or an external suite. Each attempt is recorded as it ends."""
