-- What a batch with a queue's writes adds to write.sql. A change with no queue takes its entry out of the lists.
, relistings AS MATERIALIZED (
    SELECT DISTINCT ON (id) id, queue, ready_at, open_at, undelivered_at, extra_units
    FROM unnest($14::bigint[], $15::bigint[], $16::bigint[], $17::bigint[], $18::bigint[], $19::bigint[])
    AS changes (position, queue, ready_at, open_at, undelivered_at, extra_units)
    JOIN input USING (position) WHERE position IN (SELECT position FROM outcome WHERE is_written)
), listed AS (
    INSERT INTO oncegate_queue_lists SELECT * FROM relistings WHERE queue IS NOT NULL
    ON CONFLICT (id) DO UPDATE SET (queue, ready_at, open_at, undelivered_at, extra_units) = (
        excluded.queue, excluded.ready_at, excluded.open_at, excluded.undelivered_at, excluded.extra_units
    )
), unlisted AS (
    DELETE FROM oncegate_queue_lists WHERE id = ANY(ARRAY(SELECT id FROM relistings WHERE queue IS NULL))
), deleted AS (
    DELETE FROM oncegate_records WHERE id = ANY(ARRAY(
        SELECT id FROM input WHERE ttl = 0 AND parent IN (SELECT position FROM outcome WHERE is_written)
    ))
)
