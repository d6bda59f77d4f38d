CREATE TABLE planner_plans (
    id TEXT PRIMARY KEY, -- a digest of the goal, the actions, their learned costs and the state
    name TEXT NOT NULL,
    goal TEXT NOT NULL, -- JSON
    steps TEXT NOT NULL, -- JSON
    cost REAL NOT NULL,
    made_at REAL NOT NULL,
    reported INTEGER NOT NULL -- whether its outcome has been given since it was last handed out
);
CREATE INDEX planner_plans_by_age ON planner_plans (made_at);

CREATE TABLE planner_actions (
    name TEXT PRIMARY KEY,
    successes INTEGER NOT NULL,
    failures INTEGER NOT NULL,
    recent_successes REAL NOT NULL,
    recent_failures REAL NOT NULL,
    tried_at REAL NOT NULL
) WITHOUT ROWID;

CREATE TABLE planner_runs (
    id TEXT PRIMARY KEY,
    status TEXT NOT NULL,
    started_at REAL NOT NULL,
    holder TEXT, -- JSON: the process that is carrying it out
    learned INTEGER NOT NULL, -- whether the bank has had its outcome
    progress TEXT NOT NULL -- JSON: all that is needed to go on after a crash
);
CREATE INDEX planner_runs_by_age ON planner_runs (started_at);

CREATE TABLE planner_steps (
    run_id TEXT NOT NULL REFERENCES planner_runs (id) ON DELETE CASCADE,
    number INTEGER NOT NULL,
    action TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    status TEXT NOT NULL,
    started_at REAL NOT NULL,
    finished_at REAL,
    error TEXT,
    PRIMARY KEY (run_id, number)
) WITHOUT ROWID;
