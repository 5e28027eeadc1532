-- A relation that has just been written is wholly in the pool.
CREATE FUNCTION cached(regclass, fork text DEFAULT 'main') RETURNS numeric
RETURN (SELECT coalesce(sum(buffers), 0) * current_setting('block_size')::integer
        FROM numa_relation_distribution($1, 0) d WHERE d.fork = $2);

CREATE TABLE whole (i integer PRIMARY KEY) PARTITION BY RANGE (i);
SELECT count(*) AS without_partitions FROM numa_relation_distribution('whole');

CREATE TABLE low PARTITION OF whole FOR VALUES FROM (0) TO (1000);
CREATE TABLE upper PARTITION OF whole FOR VALUES FROM (1000) TO (9000) PARTITION BY RANGE (i);
CREATE TABLE high PARTITION OF upper DEFAULT;
SELECT count(*) AS when_empty FROM numa_relation_distribution('whole');

INSERT INTO whole SELECT generate_series(0, 8999);
VACUUM high;
SELECT cached('high') = pg_relation_size('high') AS a_table,
    cached('high', 'vm') = pg_relation_size('high', 'vm') AS another_fork,
    cached('whole') = pg_relation_size('low') + pg_relation_size('high') AS two_levels;
SELECT cached('high_pkey') = pg_relation_size('high_pkey') AS an_index,
    cached('whole_pkey') = cached('low_pkey') + cached('high_pkey') AS a_partitioned_index;

SELECT bool_or(exact) AS exact, sum(buffers) > 30 AS scaled_up
FROM numa_relation_distribution('high', 4);

-- Catalogs that are mapped, or shared between databases.
SELECT cached('pg_class') > 0 AS mapped, cached('pg_database') > 0 AS shared;

-- No lock outlasts the call.
BEGIN;
SELECT cached('whole') > 0 AS called;
SELECT count(*) AS locks FROM pg_locks
WHERE relation IN ('whole'::regclass, 'upper'::regclass, 'high'::regclass)
    AND pid = pg_backend_pid();
COMMIT;

TRUNCATE whole;
SELECT cached('whole') AS truncated;
