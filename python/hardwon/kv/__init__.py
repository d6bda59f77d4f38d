"""Key-value memory: JSON values under keys, in namespaces, with expiry."""

from hardwon.kv.log import Log
from hardwon.kv.store import Entry, KeyValue

__all__ = ["Entry", "KeyValue", "Log"]
