CREATE TABLE kv_entries (
    namespace TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, -- JSON
    updated_at REAL NOT NULL,
    expires_at REAL,
    private INTEGER NOT NULL, -- 1 if `query` must not search it
    indexed INTEGER NOT NULL DEFAULT 0, -- 1 once `query` has embedded it
    PRIMARY KEY (namespace, key)
);
CREATE INDEX kv_entries_by_expiry ON kv_entries (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX kv_entries_to_index ON kv_entries (indexed) WHERE indexed = 0 AND private = 0;
