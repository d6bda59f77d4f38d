CREATE TABLE code_roots (
    root TEXT PRIMARY KEY,
    version TEXT NOT NULL, -- new whenever the folder's graph changes
    counts TEXT NOT NULL -- JSON: how many nodes and relations of each kind
) WITHOUT ROWID;

CREATE TABLE code_files (
    root TEXT NOT NULL REFERENCES code_roots (root) ON DELETE CASCADE,
    path TEXT NOT NULL,
    stamp TEXT NOT NULL, -- size and times; empty if the file was too new for them to be trusted
    digest TEXT NOT NULL,
    package TEXT NOT NULL, -- the name that a manifest declares
    has_errors INTEGER NOT NULL,
    PRIMARY KEY (root, path)
) WITHOUT ROWID;

CREATE TABLE code_facts (
    root TEXT NOT NULL,
    path TEXT NOT NULL,
    facts TEXT NOT NULL, -- JSON: definitions and the names that they mention
    PRIMARY KEY (root, path),
    FOREIGN KEY (root, path) REFERENCES code_files (root, path) ON DELETE CASCADE
);

CREATE TABLE code_nodes (
    root TEXT NOT NULL,
    path TEXT NOT NULL,
    counts TEXT NOT NULL, -- JSON: this file's share of those in code_roots
    loads TEXT NOT NULL, -- JSON: the files that it imports as it loads
    mentions BLOB NOT NULL, -- 32-bit marks of the names that it defines and leads to
    lookups BLOB NOT NULL, -- 32-bit marks of all that linking it looked up
    nodes TEXT NOT NULL, -- JSON: the file's nodes, each with its outgoing relations
    PRIMARY KEY (root, path),
    FOREIGN KEY (root, path) REFERENCES code_files (root, path) ON DELETE CASCADE
);

-- The lines of a report hold for one version of a file, and go when it changes.
CREATE TABLE code_coverage (
    root TEXT NOT NULL,
    path TEXT NOT NULL,
    lines TEXT NOT NULL, -- JSON: hits by line number
    PRIMARY KEY (root, path),
    FOREIGN KEY (root, path) REFERENCES code_files (root, path) ON DELETE CASCADE
);

-- A hyperedge: one test, or named run, and every function that it entered.
CREATE TABLE code_covers (
    root TEXT NOT NULL REFERENCES code_roots (root) ON DELETE CASCADE,
    test TEXT NOT NULL,
    functions TEXT NOT NULL, -- JSON: node ids
    recorded_at REAL NOT NULL,
    PRIMARY KEY (root, test)
);

CREATE TABLE code_embedded (
    root TEXT NOT NULL REFERENCES code_roots (root) ON DELETE CASCADE,
    path TEXT NOT NULL,
    digest TEXT NOT NULL, -- of the version that is in the search collection
    PRIMARY KEY (root, path)
) WITHOUT ROWID;
