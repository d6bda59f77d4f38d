CREATE TABLE swarm_settings (
    name TEXT PRIMARY KEY,
    value REAL NOT NULL
);

CREATE TABLE swarm_agents (
    id TEXT PRIMARY KEY,
    group_name TEXT NOT NULL,
    role TEXT NOT NULL,
    status TEXT NOT NULL,
    body TEXT NOT NULL -- the whole agent as JSON, with its latest samples
);

CREATE TABLE swarm_links (
    a TEXT NOT NULL REFERENCES swarm_agents (id) ON DELETE CASCADE,
    b TEXT NOT NULL REFERENCES swarm_agents (id) ON DELETE CASCADE,
    weight REAL NOT NULL, -- 0 for a link that was removed and is barred until barred_until
    automatic INTEGER NOT NULL,
    barred_until REAL,
    PRIMARY KEY (a, b)
);
CREATE INDEX swarm_links_by_b ON swarm_links (b);

CREATE TABLE swarm_tasks (
    id TEXT PRIMARY KEY,
    seq INTEGER NOT NULL,
    payload TEXT NOT NULL,
    status TEXT NOT NULL,
    group_name TEXT NOT NULL, -- '' where any group will do
    agent TEXT NOT NULL, -- '' on the shared queue; a finished task outlives its agent
    token TEXT,
    lease_until REAL,
    attempts INTEGER NOT NULL DEFAULT 0,
    failures INTEGER NOT NULL DEFAULT 0,
    max_failures INTEGER NOT NULL,
    failed_by TEXT NOT NULL DEFAULT '',
    retry_at REAL NOT NULL DEFAULT 0,
    result TEXT NOT NULL DEFAULT 'null',
    error TEXT,
    submitted_at REAL NOT NULL,
    finished_at REAL
);
CREATE INDEX swarm_tasks_by_queue ON swarm_tasks (status, agent, group_name, seq);
CREATE INDEX swarm_tasks_by_seq ON swarm_tasks (seq);

-- So that observing a swarm reads no tasks. Triggers keep it, which also counts imported rows.
CREATE TABLE swarm_task_counts (
    status TEXT NOT NULL,
    agent TEXT NOT NULL, -- '' on the shared queue, and once finished
    group_name TEXT NOT NULL,
    tasks INTEGER NOT NULL,
    PRIMARY KEY (status, agent, group_name)
) WITHOUT ROWID;
CREATE TRIGGER swarm_task_added AFTER INSERT ON swarm_tasks BEGIN
    INSERT INTO swarm_task_counts
    VALUES (new.status, iif(new.finished_at IS NULL, new.agent, ''), new.group_name, 1)
    ON CONFLICT DO UPDATE SET tasks = tasks + 1;
END;
CREATE TRIGGER swarm_task_moved AFTER UPDATE OF status, agent ON swarm_tasks BEGIN
    INSERT INTO swarm_task_counts
    VALUES (new.status, iif(new.finished_at IS NULL, new.agent, ''), new.group_name, 1)
    ON CONFLICT DO UPDATE SET tasks = tasks + 1;
    UPDATE swarm_task_counts SET tasks = tasks - 1 WHERE status = old.status
        AND agent = iif(old.finished_at IS NULL, old.agent, '') AND group_name = old.group_name;
END;
CREATE TRIGGER swarm_task_deleted AFTER DELETE ON swarm_tasks BEGIN
    UPDATE swarm_task_counts SET tasks = tasks - 1 WHERE status = old.status
        AND agent = iif(old.finished_at IS NULL, old.agent, '') AND group_name = old.group_name;
END;
CREATE TRIGGER swarm_task_count_emptied AFTER UPDATE ON swarm_task_counts WHEN new.tasks = 0 BEGIN
    DELETE FROM swarm_task_counts
    WHERE status = new.status AND agent = new.agent AND group_name = new.group_name;
END;

CREATE TABLE swarm_beliefs (
    subject TEXT NOT NULL,
    agent TEXT NOT NULL REFERENCES swarm_agents (id) ON DELETE CASCADE,
    value TEXT NOT NULL,
    confidence REAL NOT NULL,
    at REAL NOT NULL,
    PRIMARY KEY (subject, agent)
);
CREATE INDEX swarm_beliefs_by_agent ON swarm_beliefs (agent);

CREATE TABLE swarm_resolutions (
    subject TEXT PRIMARY KEY,
    value TEXT NOT NULL,
    method TEXT NOT NULL,
    at REAL NOT NULL
);

CREATE TABLE swarm_events (
    id TEXT PRIMARY KEY,
    seq INTEGER NOT NULL,
    at REAL NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX swarm_events_by_seq ON swarm_events (seq);
CREATE INDEX swarm_events_by_time ON swarm_events (at, seq);

CREATE TABLE swarm_failures (
    id TEXT PRIMARY KEY,
    seq INTEGER NOT NULL,
    at REAL NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX swarm_failures_by_seq ON swarm_failures (seq);
CREATE INDEX swarm_failures_by_time ON swarm_failures (at, seq);

CREATE TABLE swarm_snapshots (
    id TEXT PRIMARY KEY,
    seq INTEGER NOT NULL,
    at REAL NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX swarm_snapshots_by_seq ON swarm_snapshots (seq);
CREATE INDEX swarm_snapshots_by_time ON swarm_snapshots (at, seq);
