-- NULL gives no rows.
SELECT (SELECT count(*) FROM numa_buffer_distribution(NULL)) AS buffers,
    (SELECT count(*) FROM numa_shmem_distribution(NULL)) AS shmem,
    (SELECT count(*) FROM numa_relation_distribution(NULL)) AS relation,
    (SELECT count(*) FROM numa_relation_distribution('pg_class', NULL)) AS samples,
    (SELECT count(*) FROM numa_backend_memory(NULL)) AS pid;

SELECT * FROM numa_buffer_distribution(-1);
SELECT * FROM numa_shmem_distribution(-2147483648);
SELECT * FROM numa_relation_distribution('pg_class', -1);

-- Relations that have no shared buffers.
SELECT * FROM numa_relation_distribution('pg_tables');
CREATE TYPE pair AS (a integer, b integer);
SELECT * FROM numa_relation_distribution('pair');
CREATE TEMPORARY TABLE scratch (i integer PRIMARY KEY);
SELECT * FROM numa_relation_distribution('scratch');
SELECT * FROM numa_relation_distribution('scratch_pkey');
CREATE TEMPORARY TABLE scratch_whole (i integer) PARTITION BY LIST (i);
SELECT * FROM numa_relation_distribution('scratch_whole');
SELECT * FROM numa_relation_distribution(0);

CREATE TABLE dropped ();
SELECT 'dropped'::regclass::oid AS dropped \gset
DROP TABLE dropped;
\set VERBOSITY sqlstate
SELECT * FROM numa_relation_distribution(:dropped);
\set VERBOSITY default

-- A warning only, so that a query over all sessions survives one that ends.
SELECT * FROM numa_backend_memory(0);
SELECT * FROM numa_backend_memory(-1);
SELECT * FROM numa_backend_memory(2147483647);

-- A definition with more columns than any row has is refused, and overruns nothing.
CREATE FUNCTION too_wide() RETURNS TABLE (
    a int, b text, c int, d int, e int, f int, g int, h text, i int[], j int, k int,
    l int, m int, n int, o int, p int, q int)
AS 'numa_placement', 'numa_backends' LANGUAGE C;
SELECT too_wide();
DROP FUNCTION too_wide;
