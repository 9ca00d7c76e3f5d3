"""Microsoft Foundry: a second producer of attempts, and evaluators for any target. Loaded only when used."""
