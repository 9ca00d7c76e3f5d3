"""What runs in the process of a traced function, under the team's own interpreter."""
