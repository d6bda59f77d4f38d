CREATE TABLE feedback_runs (
    id TEXT PRIMARY KEY,
    position INTEGER NOT NULL,
    at REAL NOT NULL,
    total INTEGER NOT NULL,
    passed INTEGER NOT NULL,
    failed INTEGER NOT NULL,
    errors INTEGER NOT NULL,
    skipped INTEGER NOT NULL,
    flaky INTEGER NOT NULL,
    duration REAL NOT NULL,
    revision TEXT,
    source TEXT
);
CREATE INDEX feedback_runs_by_position ON feedback_runs (position);
CREATE INDEX feedback_runs_by_time ON feedback_runs (at, position);

-- The latest results of each test that ran. `at` and `position` are those of the run.
CREATE TABLE feedback_results (
    test TEXT NOT NULL,
    run_id TEXT NOT NULL REFERENCES feedback_runs (id) ON DELETE CASCADE,
    at REAL NOT NULL,
    position INTEGER NOT NULL,
    status TEXT NOT NULL,
    retried INTEGER NOT NULL,
    time REAL NOT NULL,
    message TEXT,
    PRIMARY KEY (test, run_id)
) WITHOUT ROWID;
CREATE INDEX feedback_results_by_run ON feedback_results (run_id);

CREATE TABLE feedback_coverage (
    id TEXT PRIMARY KEY,
    position INTEGER NOT NULL,
    at REAL NOT NULL,
    scope TEXT NOT NULL,
    technique TEXT,
    rate REAL NOT NULL,
    before REAL,
    lines_covered INTEGER,
    lines_total INTEGER,
    branches_covered INTEGER,
    branches_total INTEGER,
    files INTEGER,
    source TEXT,
    sketch TEXT  -- a sample of the file names, which tells one project's reports from another's
);
CREATE INDEX feedback_coverage_by_position ON feedback_coverage (position);
CREATE INDEX feedback_coverage_by_scope ON feedback_coverage (scope, at, position);
