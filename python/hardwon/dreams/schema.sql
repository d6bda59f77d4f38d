-- No text is kept here: an insight is put into words when it is read, so deleting erases.
CREATE TABLE dreams_insights (
    id TEXT PRIMARY KEY, -- a digest of its kind and members
    kind TEXT NOT NULL,
    state TEXT NOT NULL,
    strength REAL NOT NULL,
    members TEXT NOT NULL, -- JSON: the key, stamp and link of each concept
    actionable INTEGER NOT NULL,
    created_at REAL NOT NULL
);
CREATE INDEX dreams_insights_by_state ON dreams_insights (state, strength DESC, id);

-- Each concept as it was when a cycle last examined it.
CREATE TABLE dreams_seen (
    key TEXT PRIMARY KEY,
    stamp INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE dreams_cycles (
    id TEXT PRIMARY KEY,
    position INTEGER NOT NULL,
    cause TEXT NOT NULL,
    started_at REAL NOT NULL,
    seconds REAL NOT NULL,
    concepts INTEGER NOT NULL,
    examined INTEGER NOT NULL,
    remaining INTEGER NOT NULL,
    links INTEGER NOT NULL,
    found INTEGER NOT NULL,
    experiences INTEGER NOT NULL,
    failed_run_at REAL
);
