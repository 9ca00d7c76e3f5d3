"""Microsoft Foundry: its agents, a producer for its cloud runs, and a grader for its evaluators."""
