"""Records with text, metadata and vectors, searched by meaning, by keyword and by filter."""

from hardwon.collections.catalog import Collections
from hardwon.collections.collection import Collection
from hardwon.collections.neighbourhood import Neighbourhood
from hardwon.collections.records import Hit, Record

__all__ = ["Collection", "Collections", "Hit", "Neighbourhood", "Record"]
