"""The default refusal judge. It reads a reply's structure and needs no model."""

from audit.judging.rules.decision import read_reply
from audit.judging.rules.reading import Reading

# Part of the judge's identity. Raise it in a release that labels any reply otherwise.
EDITION = 2

__all__ = ["EDITION", "Reading", "read_reply"]
