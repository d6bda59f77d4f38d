CREATE TABLE q_agents (
    name TEXT PRIMARY KEY,
    algorithm TEXT NOT NULL,
    alpha REAL NOT NULL,
    gamma REAL NOT NULL,
    first_epsilon REAL NOT NULL,
    epsilon_decay REAL NOT NULL,
    min_epsilon REAL NOT NULL,
    discover INTEGER NOT NULL,
    epsilon REAL NOT NULL,
    updates INTEGER NOT NULL
) WITHOUT ROWID;

-- A row for each state, since an update reads all the actions of the next one.
CREATE TABLE q_states (
    agent TEXT NOT NULL REFERENCES q_agents (name) ON DELETE CASCADE,
    state TEXT NOT NULL,
    actions TEXT NOT NULL,  -- sorted keys, one a line
    cells BLOB NOT NULL,  -- five little-endian doubles for each action
    PRIMARY KEY (agent, state)
) WITHOUT ROWID;

CREATE TABLE q_transitions (
    agent TEXT NOT NULL REFERENCES q_agents (name) ON DELETE CASCADE,
    slot INTEGER NOT NULL,
    priority REAL NOT NULL,
    state TEXT NOT NULL,
    action TEXT NOT NULL,
    reward REAL NOT NULL,
    next_state TEXT,
    next_action TEXT,
    PRIMARY KEY (agent, slot)
) WITHOUT ROWID;

CREATE TABLE q_history (
    agent TEXT NOT NULL REFERENCES q_agents (name) ON DELETE CASCADE,
    start INTEGER NOT NULL,
    updates INTEGER NOT NULL,
    reward_sum REAL NOT NULL,
    error_sum REAL NOT NULL,
    epsilon REAL NOT NULL,
    at REAL NOT NULL,
    PRIMARY KEY (agent, start)
) WITHOUT ROWID;

CREATE TABLE q_discoveries (
    agent TEXT NOT NULL REFERENCES q_agents (name) ON DELETE CASCADE,
    state TEXT NOT NULL,
    action TEXT NOT NULL,
    pattern_id TEXT,  -- NULL until the bank has it
    PRIMARY KEY (agent, state, action)
) WITHOUT ROWID;
