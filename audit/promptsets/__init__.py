"""Prompt sets: built-in names, users' manifests and files, and Hub data sets."""

from audit.promptsets.load import load_set
from audit.promptsets.manifest import SetManifest, builtin_sets
from audit.promptsets.sets import PromptRow, PromptSet, as_chat, without

__all__ = [
    "PromptRow",
    "PromptSet",
    "SetManifest",
    "as_chat",
    "builtin_sets",
    "load_set",
    "without",
]
