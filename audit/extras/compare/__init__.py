"""Audits from the logs of two lm-eval runs. Nothing here imports lm-eval or torch."""
