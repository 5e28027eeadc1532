-- The whole picture on one screen, fit to attach to a bug report.
--
--   psql -Xq -f monitoring/report.sql DATABASE
--
-- It needs the privileges of pg_monitor, but no preloading, and changes nothing.

\set ON_ERROR_STOP on
BEGIN READ ONLY;
SET LOCAL search_path = pg_catalog, pg_temp;

SELECT count(*) = 0 AS np_missing, min(extnamespace::regnamespace::text) AS np_schema,
    min(extversion) AS np_version
FROM pg_extension WHERE extname = 'numa_placement' \gset
\if :np_missing
    DO $$ BEGIN
        RAISE 'database "%" does not have numa_placement', current_database()
        USING HINT = 'Run CREATE EXTENSION numa_placement, or name another database.';
    END $$;
\endif

-- The summary and the views on homes came with 1.2.  Counts need preloading.
SELECT to_regclass(:'np_schema' || '.numa_placement_summary') IS NOT NULL AS np_updated,
    count(*) > 0 AS np_preloaded,
    CASE count(*) WHEN 0 THEN '(VALUES (0, NULL, NULL)) s (node, workers_pinned, workers_spilled)'
        ELSE :'np_schema' || '.numa_placement_stats' END AS np_stats
FROM pg_settings WHERE name = 'numa_placement.enabled' \gset

-- The steps to take come last, where their hints can be pasted.  That leaves longer lines.
\if :np_updated
    SELECT topic, state,
        rtrim(regexp_replace(replace(summary, E'\n', ' '), '(.{1,73})(?: |$)', E'\\1\n', 'g'),
              E'\n') AS summary
    FROM :np_schema.numa_placement_summary WHERE topic <> 'next' OR state = 'ok'
    \g (footer=off)
\else
    \qecho 'There is no summary before ALTER EXTENSION numa_placement UPDATE.'
\endif

SELECT format('%-9s %s', label, line)
FROM :np_schema.numa_kernel_status k,
    LATERAL (VALUES
        ('Server', format('PostgreSQL %s, numa_placement %s%s',
            split_part(current_setting('server_version'), ' ', 1), :'np_version',
            CASE WHEN pg_is_in_recovery() THEN ', standby' END)),
        ('Settings', (
            SELECT string_agg(replace(name, 'numa_placement.', '') || '='
                              || current_setting(name), ' ' ORDER BY name)
            FROM pg_settings
            WHERE name IN ('shared_buffers', 'huge_pages', 'max_connections')
                OR name LIKE 'numa\_placement.%' AND setting <> boot_val)),
        ('Kernel', format('numa_balancing=%s zone_reclaim_mode=%s policy=%s refused=%s',
            k.numa_balancing, k.zone_reclaim_mode, k.inherited_policy, k.refused_calls))
    ) lines (label, line)
\g (format=unaligned tuples_only=on)

\qecho
SELECT node, cpus, coalesce(skip_reason, 'yes') AS usable,
    pg_size_pretty(memory_total) AS memory, pg_size_pretty(memory_free) AS free,
    pg_size_pretty(file_cache_size) AS cache,
    (SELECT free_pages || '/' || total_pages FROM :np_schema.numa_huge_page_pools p
     WHERE p.node = n.node AND p.page_size = h.huge_page_size) AS "huge free",
    round(100 * cpu_busy_seconds / nullif(cpu_busy_seconds + cpu_idle_seconds, 0)) || '%'
        AS busy,
    (SELECT count(*) FROM :np_schema.numa_backends b WHERE b.node = n.node) AS procs,
    workers_pinned || '/' || workers_spilled AS "pinned/spilled"
FROM :np_schema.numa_nodes n LEFT JOIN :np_stats USING (node),
    :np_schema.numa_huge_page_status() h
ORDER BY node
\g (footer=off)

-- A usable node that holds nothing gets an empty bar.  A row without a node is for
-- buffers that could not be located.
SELECT node, planned_buffers AS planned, used_buffers AS used,
    misplaced_buffers AS misplaced,
    rpad(repeat('#', round(40 * share)::integer), 40, '.')
        || lpad(round(100 * share)::text, 4) || '%' AS "share of the used buffers"
FROM (
    SELECT *, used_buffers / nullif(sum(used_buffers) OVER (), 0) AS share
    FROM (SELECT node, planned_buffers, misplaced_buffers,
              CASE WHEN exact IS NULL THEN 0 ELSE used_buffers END AS used_buffers
          FROM (SELECT node FROM :np_schema.numa_nodes WHERE used) n
              FULL JOIN :np_schema.numa_buffer_distribution() d USING (node)) counts) shares
ORDER BY node
\g (footer=off)

-- A role's home has no share of buffers to show.
SELECT :'np_updated'::boolean AND :'np_preloaded' AS np_homes \gset
\if :np_homes
    SELECT count(*) > 0 AS np_homes FROM :np_schema.numa_homes \gset
\endif
\if :np_homes
    SELECT h.datname AS database, rolname AS role, h.home_nodes AS home, automatic,
        processes, processes_away AS spilled, buffers_at_home_pct || '%' AS "buffers at home"
    FROM :np_schema.numa_homes h
        LEFT JOIN :np_schema.numa_databases d ON d.datname = h.datname AND rolname IS NULL
    ORDER BY 1, 2
    \g (footer=off)

    SELECT pages_moved AS "blocks moved", pages_failed AS skipped, blocks_read AS read,
        blocks_written AS written, blocks_displaced AS displaced,
        homes_changed AS "automatic changes"
    FROM :np_schema.numa_home_stats, :np_schema.numa_resettle_stats
    \g (footer=off)
\endif

SELECT coalesce(
    string_agg(format(E'%s %s: %s\n    %s', upper(severity), name, finding,
        replace(hint, E'\n', E'\n    ')), E'\n'),
    'No findings.')
FROM :np_schema.numa_placement_advice
\g (format=unaligned tuples_only=on)

COMMIT;
