"""Probes: questions generated from a seed, and the user's own."""
