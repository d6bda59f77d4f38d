"""Moves data out of a store and into one: backups, exports, records and other tools' files."""
