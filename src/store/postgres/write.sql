-- A batch of writes and their attachments, as one statement and so one commit. The primary key decides each claim.
-- Rows with a `parent` are attachments, stored only if the write at that position is.
WITH clock AS (
    SELECT (extract(epoch FROM statement_timestamp()) * 1000)::bigint AS now
), input AS (
    SELECT * FROM unnest(
        $1::bytea[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bigint[], $8::bigint[],
        $9::bytea[], $10::bigint[]
    ) WITH ORDINALITY
    AS input (id, version, replaces, ttl, lease_until, unknown_since, due_at, deliver_at, bytes, parent, position)
), seen AS MATERIALIZED (
    -- Reading first keeps replays from locking rows and writing to the log.
    SELECT input.*, (
        SELECT stored.bytes FROM oncegate_records stored, clock
        WHERE stored.id = input.id AND stored.expires_at > clock.now AND stored.version IS DISTINCT FROM input.replaces
    ) AS obstacle
    FROM input WHERE parent IS NULL
), written AS (
    -- In the order of ids, so that two gateways' batches cannot deadlock.
    INSERT INTO oncegate_records AS stored
    SELECT DISTINCT ON (id) id, version, replaces, now + ttl, lease_until, unknown_since, due_at, deliver_at, bytes
    FROM seen, clock WHERE obstacle IS NULL ORDER BY id, position
    ON CONFLICT (id) DO UPDATE
    SET (version, replaces, expires_at, lease_until, unknown_since, due_at, deliver_at, bytes) = (
        excluded.version, excluded.replaces, excluded.expires_at, excluded.lease_until, excluded.unknown_since,
        excluded.due_at, excluded.deliver_at, excluded.bytes
    )
    WHERE stored.version = excluded.replaces OR stored.expires_at <= (SELECT now FROM clock)
    RETURNING id, version
), outcome AS MATERIALIZED (
    -- A write that finds itself may have been committed without its standby. Locking it makes this commit wait for one.
    SELECT position, obstacle, (id, version) IN (SELECT id, version FROM written) AS is_written,
        CASE WHEN substring(obstacle FOR 9) = substring(bytes FOR 9) THEN (
            SELECT true FROM oncegate_records stored WHERE stored.id = seen.id FOR KEY SHARE
        ) END AS is_repeated
    FROM seen
), attached AS (
    INSERT INTO oncegate_records
    SELECT DISTINCT ON (id) id, version, NULL, now + ttl, lease_until, unknown_since, due_at, deliver_at, bytes
    FROM input, clock WHERE ttl > 0 AND parent IN (SELECT position FROM outcome WHERE is_written)
    ON CONFLICT (id) DO UPDATE
    SET (version, expires_at, deliver_at, bytes) = (
        excluded.version, excluded.expires_at, excluded.deliver_at, excluded.bytes
    )
)
-- write_queue.sql
-- An obstacle of more than $11 bytes is reported, but not sent. The last column tells whether the witness is there.
SELECT now, is_written, CASE WHEN length(obstacle) <= $11 THEN obstacle END, length(obstacle) > $11,
    EXISTS (SELECT FROM oncegate_records WHERE id = $12 AND version = $13)
FROM outcome, clock ORDER BY position
