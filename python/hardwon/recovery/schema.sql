CREATE TABLE recovery_runs (
    id TEXT PRIMARY KEY,
    seq INTEGER NOT NULL,
    at REAL NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX recovery_runs_by_seq ON recovery_runs (seq);
CREATE INDEX recovery_runs_by_time ON recovery_runs (at, seq);
