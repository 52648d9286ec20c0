-- Each statement commits by itself, so each is safe to repeat, and the version comes last.
CREATE TABLE IF NOT EXISTS oncegate_queue_lists (
    id             BINARY(16) PRIMARY KEY,
    queue          BIGINT NOT NULL,
    ready_at       BIGINT,
    open_at        BIGINT,
    undelivered_at BIGINT,
    extra_units    INT    NOT NULL,
    INDEX oncegate_queue_ready       (queue, ready_at, id),
    INDEX oncegate_queue_open        (queue, open_at, id, extra_units),
    INDEX oncegate_queue_undelivered (queue, undelivered_at, id)
) ENGINE = InnoDB;
CREATE TABLE IF NOT EXISTS oncegate_queue_schema (version INT PRIMARY KEY) ENGINE = InnoDB;
INSERT INTO oncegate_queue_schema VALUES (1) ON DUPLICATE KEY UPDATE version = version
