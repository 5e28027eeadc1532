-- The reports on processes.
SELECT backend_type, leader_pid IS NULL AS leads_itself,
    node IN (SELECT node FROM numa_nodes) AS on_a_node, pinned_node IS NULL AS free
FROM numa_backends WHERE pid = pg_backend_pid();

SELECT b.backend_type FROM numa_backends b JOIN pg_stat_activity a USING (pid, backend_type)
WHERE b.backend_type IN ('checkpointer', 'background writer', 'walwriter') ORDER BY 1;

SELECT sum(slots) > current_setting('max_connections')::integer AS all_slots,
    sum(used_slots) > 3 AS some_used, bool_and(used_slots <= slots) AS within_bounds
FROM numa_pgproc_distribution();

-- A sort's memory shows.
SET work_mem = '64MB';
SELECT sum(private_size) AS before FROM numa_backend_memory(pg_backend_pid()) \gset
BEGIN;
DECLARE sorted CURSOR FOR SELECT repeat('x', 1000) || i FROM generate_series(1, 20000) i ORDER BY -i;
MOVE sorted;
SELECT sum(private_size) - :before BETWEEN 15e6 AND 60e6 AS grown
FROM numa_backend_memory(pg_backend_pid());
COMMIT;

SELECT max(stats_reset) AS last_reset FROM numa_placement_stats \gset
SELECT numa_placement_stats_reset();
SELECT count(*) = (SELECT count(*) FROM numa_nodes) AS one_row_each,
    bool_and(stats_reset > :'last_reset') AS reset, sum(workers_pinned + failures) AS counted
FROM numa_placement_stats;
