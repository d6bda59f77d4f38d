CREATE TABLE collections (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    metric TEXT NOT NULL,
    has_keywords INTEGER NOT NULL, -- 0 if it is searched by vector alone, and has no keyword index
    ndim INTEGER, -- NULL until the first records are published
    embedded INTEGER, -- 1 if the vectors come from the embedder, 0 if from the caller
    generation INTEGER NOT NULL DEFAULT 0, -- rises when every vector is replaced
    size INTEGER NOT NULL DEFAULT 0,
    texts INTEGER NOT NULL DEFAULT 0, -- in the keyword index, staged and dead ones included
    erased_texts INTEGER NOT NULL DEFAULT 0, -- the gaps in the keyword index since its last merge
    change INTEGER NOT NULL DEFAULT 0, -- rises by the number of records that a write touches
    last_erasure INTEGER NOT NULL DEFAULT 0 -- older snapshots hold traces of deleted vectors
);

-- A key's id, text and vectors never change, and a key is never used again.
CREATE TABLE records (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL,
    text TEXT,
    metadata TEXT NOT NULL,
    expires_at REAL
);

CREATE TABLE record_vectors (
    position INTEGER PRIMARY KEY, -- 2 * key + generation % 2
    vectors BLOB NOT NULL -- little-endian float32, one vector for each part of the text
);

-- A record is visible once, and only while, a row here points at it.
CREATE TABLE live_records (
    collection INTEGER NOT NULL,
    id TEXT NOT NULL,
    key INTEGER NOT NULL,
    expires_at REAL,
    PRIMARY KEY (collection, id)
) WITHOUT ROWID;
CREATE INDEX live_records_by_expiry ON live_records (collection, expires_at, key)
    WHERE expires_at IS NOT NULL;

CREATE TABLE staged_records (
    first_key INTEGER PRIMARY KEY,
    last_key INTEGER NOT NULL,
    collection INTEGER NOT NULL,
    load TEXT NOT NULL,
    staged_at REAL NOT NULL
);

-- Records that are no longer visible, and were too many to erase in the same transaction.
CREATE TABLE dead_records (
    collection INTEGER NOT NULL,
    key INTEGER NOT NULL,
    PRIMARY KEY (collection, key)
) WITHOUT ROWID;

CREATE TABLE collection_changes (
    collection INTEGER NOT NULL,
    change INTEGER NOT NULL,
    previous INTEGER NOT NULL,
    written BLOB NOT NULL, -- little-endian 64-bit keys
    removed BLOB NOT NULL,
    PRIMARY KEY (collection, change)
) WITHOUT ROWID;

CREATE TABLE index_snapshots (
    collection INTEGER NOT NULL,
    engine TEXT NOT NULL,
    layout INTEGER NOT NULL,
    generation INTEGER NOT NULL,
    change INTEGER NOT NULL,
    digests BLOB NOT NULL, -- the XXH3-128 of each chunk, in order
    PRIMARY KEY (collection, engine)
);

CREATE TABLE index_chunks (
    collection INTEGER NOT NULL,
    engine TEXT NOT NULL,
    digest BLOB NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (collection, engine, digest)
);
