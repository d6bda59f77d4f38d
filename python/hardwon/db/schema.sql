CREATE TABLE settings (
    name TEXT PRIMARY KEY,
    value NOT NULL
) WITHOUT ROWID;

CREATE TABLE jobs (
    name TEXT PRIMARY KEY,
    holder TEXT,
    lease_until REAL,
    due_at REAL,
    succeeded_at REAL,
    failed_at REAL,
    failures INTEGER NOT NULL DEFAULT 0, -- since the last success
    error TEXT
) WITHOUT ROWID;
