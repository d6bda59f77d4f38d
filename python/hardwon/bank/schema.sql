CREATE TABLE bank_patterns (
    id TEXT PRIMARY KEY,
    task TEXT NOT NULL,
    strategy TEXT NOT NULL,
    category TEXT,
    success_score REAL,
    context TEXT, -- JSON
    tags TEXT NOT NULL, -- JSON
    duration REAL,
    tokens INTEGER,
    created_at REAL NOT NULL,
    updated_at REAL NOT NULL,
    usage_count INTEGER NOT NULL,
    last_used_at REAL,
    successes REAL NOT NULL,
    failures REAL NOT NULL,
    last_outcome_at REAL,
    retired_at REAL,
    merged_into TEXT REFERENCES bank_patterns ON DELETE SET NULL DEFERRABLE INITIALLY DEFERRED,
    recent_rate REAL, -- over about the last ten outcomes
    turns REAL NOT NULL, -- outcomes so far: the clock by which older ones are forgotten
    strategy_key INTEGER NOT NULL -- a digest, equal where the wording is
);
CREATE INDEX bank_patterns_by_category ON bank_patterns (category, created_at);
CREATE INDEX bank_patterns_by_survivor ON bank_patterns (merged_into) WHERE merged_into IS NOT NULL;

-- What a pattern has done on a task. Repeats of a task add to one row, and share its vector.
CREATE TABLE bank_outcomes (
    pattern_id TEXT NOT NULL REFERENCES bank_patterns ON DELETE CASCADE,
    origin TEXT NOT NULL, -- the merged pattern that this is copied from, or ''
    task_key INTEGER NOT NULL, -- a digest of the task; 0 for the pattern's own, which has no copy
    weight REAL NOT NULL,
    gain REAL NOT NULL, -- the weighted sum of rewards
    turn REAL NOT NULL,
    at REAL NOT NULL,
    model TEXT,
    vector BLOB, -- one signed byte a dimension
    task TEXT,
    PRIMARY KEY (pattern_id, origin, task_key)
) WITHOUT ROWID;
CREATE INDEX bank_outcomes_by_task ON bank_outcomes (task_key) WHERE task_key != 0;

CREATE TABLE bank_recalls (
    id TEXT PRIMARY KEY,
    position INTEGER NOT NULL,
    at REAL NOT NULL,
    task_key INTEGER NOT NULL,
    task TEXT,
    model TEXT,
    vector BLOB,
    shown TEXT NOT NULL, -- JSON: the score of each match, by pattern id
    reward REAL,
    credited TEXT -- JSON: the share of the outcome that each pattern was given
);
CREATE INDEX bank_recalls_by_position ON bank_recalls (position);
