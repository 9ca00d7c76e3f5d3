"""Files written for other tools, read as a config of our own."""
