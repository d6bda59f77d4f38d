"""Moves data out of a store and into one: exports, users' records and earlier tools' files."""
