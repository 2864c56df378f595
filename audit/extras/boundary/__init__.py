"""One difficulty scale for a category: calibrating it, placing models on it, and extending it."""
