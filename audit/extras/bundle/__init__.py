"""A run's trail as one file to publish, and the checks that a reader can make on it."""
