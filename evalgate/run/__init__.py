"""Carries out a suite's plan, and stores each try as it ends."""
