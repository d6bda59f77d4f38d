CREATE TABLE embedding_cache (
    position INTEGER PRIMARY KEY, -- the lowest leave first
    digest BLOB NOT NULL UNIQUE, -- of the model's name, the role and the text
    parts INTEGER NOT NULL,
    vectors BLOB NOT NULL
);
