"""Responses kept under the content of what produced them.

This one mechanism gives resuming, the stored parent, and larger runs that reuse smaller ones.
"""

from audit.store.response_cache import ResponseCache
from audit.store.store import CacheSummary, Store

__all__ = ["CacheSummary", "ResponseCache", "Store"]
