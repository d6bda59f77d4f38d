CREATE TABLE routing_agents (
    name TEXT PRIMARY KEY,
    capabilities TEXT NOT NULL,
    cost REAL,
    active INTEGER NOT NULL
) WITHOUT ROWID;

-- A log. The vector is kept until the outcome arrives, so that reporting one needs no model.
CREATE TABLE routing_decisions (
    id TEXT PRIMARY KEY,
    position INTEGER NOT NULL,
    at REAL NOT NULL,
    task TEXT NOT NULL,
    advised TEXT NOT NULL,
    confidence REAL NOT NULL,
    estimate REAL NOT NULL,
    agent TEXT,
    reward REAL,
    cost REAL,
    embedder TEXT,
    vector BLOB
);
CREATE INDEX routing_decisions_by_position ON routing_decisions (position);

-- What the router has learned: the latest outcomes of each agent.
CREATE TABLE routing_outcomes (
    id TEXT PRIMARY KEY,
    position INTEGER NOT NULL,
    at REAL NOT NULL,
    agent TEXT NOT NULL,
    advised TEXT,
    reward REAL NOT NULL,
    cost REAL,
    estimate REAL,  -- what the model expected before it saw this outcome
    embedder TEXT NOT NULL,
    vector BLOB NOT NULL,
    task TEXT NOT NULL
);
CREATE INDEX routing_outcomes_by_position ON routing_outcomes (position);
CREATE INDEX routing_outcomes_by_agent ON routing_outcomes (agent, at, position);
