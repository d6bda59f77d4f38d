"""Work on a whole store: status, doctor, backup, compaction and re-embedding."""
