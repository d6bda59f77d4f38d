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
    strategy_key INTEGER NOT NULL, -- a digest, equal where the wording is
    words_key INTEGER -- the strategy's in the keyword index words_0; NULL until it is there
);
CREATE INDEX bank_patterns_by_time ON bank_patterns (created_at DESC, id);
CREATE INDEX bank_patterns_by_category ON bank_patterns (category, created_at DESC, id);
CREATE INDEX bank_patterns_by_task ON bank_patterns (substr(task, 1, 48));
CREATE INDEX bank_patterns_by_words_key ON bank_patterns (words_key);
CREATE INDEX bank_patterns_retired ON bank_patterns (retired_at) WHERE retired_at IS NOT NULL;
CREATE INDEX bank_patterns_by_survivor ON bank_patterns (merged_into) WHERE merged_into IS NOT NULL;

-- What a pattern has done on each of a bounded number of tasks. packs.py has the layout.
CREATE TABLE bank_outcomes (
    pattern_id TEXT PRIMARY KEY REFERENCES bank_patterns ON DELETE CASCADE,
    model TEXT,
    tallies BLOB NOT NULL,
    vectors BLOB NOT NULL -- of the tasks but its own: a float32 scale, then a byte a dimension
);

-- The texts of those tasks, which a recall does not need.
CREATE TABLE bank_tasks (
    pattern_id TEXT NOT NULL REFERENCES bank_patterns ON DELETE CASCADE,
    task_key INTEGER NOT NULL, -- a digest of the task
    task TEXT NOT NULL,
    PRIMARY KEY (pattern_id, task_key)
) WITHOUT ROWID;
CREATE INDEX bank_tasks_by_key ON bank_tasks (task_key);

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
