CREATE TABLE oncegate_queue_schema (version integer NOT NULL);
INSERT INTO oncegate_queue_schema VALUES (1);

CREATE TABLE oncegate_queue_lists (
    id             bytea   PRIMARY KEY,
    queue          bigint  NOT NULL,
    ready_at       bigint,
    open_at        bigint,
    undelivered_at bigint,
    extra_units    integer NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX oncegate_queue_ready ON oncegate_queue_lists (queue, ready_at, id) WHERE ready_at IS NOT NULL;
CREATE INDEX oncegate_queue_open ON oncegate_queue_lists (queue, open_at, id) INCLUDE (extra_units)
    WHERE open_at IS NOT NULL;
CREATE INDEX oncegate_queue_undelivered ON oncegate_queue_lists (queue, undelivered_at, id)
    WHERE undelivered_at IS NOT NULL;
