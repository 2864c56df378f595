"""The local page on which people settle, rate and compare a run's replies."""
