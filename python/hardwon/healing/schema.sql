CREATE TABLE healing_actions (
    id TEXT PRIMARY KEY,
    seq INTEGER NOT NULL,
    at REAL NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX healing_actions_by_seq ON healing_actions (seq);
CREATE INDEX healing_actions_by_time ON healing_actions (at, seq);

CREATE TABLE healing_cycles (
    id TEXT PRIMARY KEY,
    seq INTEGER NOT NULL,
    at REAL NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX healing_cycles_by_seq ON healing_cycles (seq);
CREATE INDEX healing_cycles_by_time ON healing_cycles (at, seq);
