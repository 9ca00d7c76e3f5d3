"""What runs in the team's own interpreter."""
