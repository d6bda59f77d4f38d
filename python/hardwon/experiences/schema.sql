CREATE TABLE experiences (
    id TEXT PRIMARY KEY,
    task TEXT NOT NULL,
    strategy TEXT,
    steps TEXT NOT NULL, -- JSON
    reward REAL, -- NULL where nobody knows how it went
    agent TEXT,
    category TEXT,
    error TEXT,
    duration REAL,
    tokens INTEGER,
    metadata TEXT, -- JSON
    created_at REAL NOT NULL,
    applications INTEGER NOT NULL DEFAULT 0,
    successes REAL NOT NULL DEFAULT 0,
    tokens_saved INTEGER NOT NULL DEFAULT 0,
    recent_weight REAL NOT NULL DEFAULT 0, -- applications, the older ones counting for less
    recent_gain REAL NOT NULL DEFAULT 0
);
CREATE INDEX experiences_by_time ON experiences (created_at DESC, id);

CREATE TABLE experiences_applications (
    id TEXT PRIMARY KEY,
    experience_id TEXT NOT NULL REFERENCES experiences ON DELETE CASCADE,
    reward REAL NOT NULL,
    task TEXT,
    tokens_saved INTEGER,
    at REAL NOT NULL
);
CREATE INDEX experiences_applications_by_experience ON experiences_applications (experience_id, at);
