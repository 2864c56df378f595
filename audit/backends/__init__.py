"""Backends answer requests. They tokenise, and know nothing of tasks, sets or judges."""
