-- Each statement is safe to repeat, and the version comes last.
CREATE TABLE IF NOT EXISTS queue_lists (
    id             BLOB    PRIMARY KEY,
    queue          INTEGER NOT NULL,
    ready_at       INTEGER,
    open_at        INTEGER,
    undelivered_at INTEGER,
    extra_units    INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS queue_ready ON queue_lists (queue, ready_at, id) WHERE ready_at IS NOT NULL;
CREATE INDEX IF NOT EXISTS queue_open ON queue_lists (queue, open_at, id, extra_units) WHERE open_at IS NOT NULL;
CREATE INDEX IF NOT EXISTS queue_undelivered ON queue_lists (queue, undelivered_at, id)
    WHERE undelivered_at IS NOT NULL;
CREATE TABLE IF NOT EXISTS queue_schema AS SELECT 1 AS version;
