"""Work on a whole store: status, doctor, compaction and re-embedding."""
