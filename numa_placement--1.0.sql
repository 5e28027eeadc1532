/* numa_placement--1.0.sql */

\echo Use "CREATE EXTENSION numa_placement" to load this file. \quit

-- Each view but the advice reads a function of the same name.  Nothing is PARALLEL
-- SAFE, since a worker's memory policy and CPU mask are not those of its session.

CREATE FUNCTION numa_placement_status()
RETURNS TABLE (
    state text, reason_code text, reason text, hint text, nodes integer[],
    buffers text, pgproc text, page_size bigint, stripe_size bigint)
AS 'MODULE_PATHNAME' LANGUAGE C STRICT VOLATILE PARALLEL RESTRICTED ROWS 1;
CREATE VIEW numa_placement_status AS SELECT * FROM numa_placement_status();
COMMENT ON FUNCTION numa_placement_status() IS 'the rows of the view of this name';
COMMENT ON VIEW numa_placement_status IS
    'whether placement works, and if not, why and what to do';

CREATE FUNCTION numa_placement_features()
RETURNS TABLE (
    feature text, state text, reason_code text, reason text, hint text)
AS 'MODULE_PATHNAME' LANGUAGE C STRICT VOLATILE PARALLEL RESTRICTED ROWS 15;
CREATE VIEW numa_placement_features AS SELECT * FROM numa_placement_features();
COMMENT ON FUNCTION numa_placement_features() IS 'the rows of the view of this name';
COMMENT ON VIEW numa_placement_features IS
    'the state of each feature';

CREATE FUNCTION numa_nodes()
RETURNS TABLE (
    node integer, socket integer, used boolean, skip_reason text, cpus text,
    allowed_cpus text, memory_total bigint, memory_free bigint,
    file_cache_size bigint, distances integer[],
    cpu_busy_seconds double precision, cpu_idle_seconds double precision,
    numa_hit bigint, numa_miss bigint, allowed_cpu_count integer)
AS 'MODULE_PATHNAME' LANGUAGE C STRICT VOLATILE PARALLEL RESTRICTED ROWS 8;
CREATE VIEW numa_nodes AS SELECT * FROM numa_nodes();
COMMENT ON FUNCTION numa_nodes() IS 'the rows of the view of this name';
COMMENT ON VIEW numa_nodes IS
    'the machine''s nodes, and which of them this server uses';

CREATE FUNCTION numa_kernel_status()
RETURNS TABLE (
    numa_balancing bigint, zone_reclaim_mode bigint, page_tables_size bigint,
    inherited_policy text, process_policy text, refused_calls text[],
    can_move_shared_pages boolean, memory_limit bigint, memory_limit_file text)
AS 'MODULE_PATHNAME' LANGUAGE C STRICT VOLATILE PARALLEL RESTRICTED ROWS 1;
CREATE VIEW numa_kernel_status AS SELECT * FROM numa_kernel_status();
COMMENT ON FUNCTION numa_kernel_status() IS 'the rows of the view of this name';
COMMENT ON VIEW numa_kernel_status IS
    'the kernel''s settings and restrictions that bear on placement';

CREATE FUNCTION numa_huge_page_pools()
RETURNS TABLE (
    node integer, page_size bigint, total_pages bigint, free_pages bigint,
    surplus_pages bigint, planned_pages bigint, needed_pages bigint,
    missing_pages bigint)
AS 'MODULE_PATHNAME' LANGUAGE C STRICT VOLATILE PARALLEL RESTRICTED ROWS 16;
CREATE VIEW numa_huge_page_pools AS SELECT * FROM numa_huge_page_pools();
COMMENT ON FUNCTION numa_huge_page_pools() IS 'the rows of the view of this name';
COMMENT ON VIEW numa_huge_page_pools IS
    'each node''s huge pages, and how many this server needs there';

CREATE FUNCTION numa_backends()
RETURNS TABLE (
    pid integer, backend_type text, leader_pid integer, cpu integer,
    node integer, pgproc_node integer, pinned_node integer, allowed_cpus text,
    pinned_nodes integer[])
AS 'MODULE_PATHNAME' LANGUAGE C STRICT VOLATILE PARALLEL RESTRICTED ROWS 100;
CREATE VIEW numa_backends AS SELECT * FROM numa_backends();
COMMENT ON FUNCTION numa_backends() IS 'the rows of the view of this name';
COMMENT ON VIEW numa_backends IS
    'where each server process runs';

CREATE FUNCTION numa_placement_stats()
RETURNS TABLE (
    node integer, workers_pinned bigint, workers_spilled bigint,
    backends_pinned bigint, backends_spilled bigint, failures bigint,
    stats_reset timestamptz)
AS 'MODULE_PATHNAME' LANGUAGE C STRICT VOLATILE PARALLEL RESTRICTED ROWS 8;
CREATE VIEW numa_placement_stats AS SELECT * FROM numa_placement_stats();
COMMENT ON FUNCTION numa_placement_stats() IS 'the rows of the view of this name';
COMMENT ON VIEW numa_placement_stats IS
    'how often processes were pinned or left free';

CREATE FUNCTION numa_rebalance_progress()
RETURNS TABLE (
    pid integer, started timestamptz, total_size bigint, done_size bigint,
    pages_moved bigint, pages_failed bigint)
AS 'MODULE_PATHNAME' LANGUAGE C STRICT VOLATILE PARALLEL RESTRICTED ROWS 1;
CREATE VIEW numa_rebalance_progress AS SELECT * FROM numa_rebalance_progress();
COMMENT ON FUNCTION numa_rebalance_progress() IS 'the rows of the view of this name';
COMMENT ON VIEW numa_rebalance_progress IS
    'how far a running numa_rebalance() is';

CREATE FUNCTION numa_buffer_distribution(max_samples integer DEFAULT 16384)
RETURNS TABLE (
    node integer, planned_buffers bigint, resident_buffers bigint,
    used_buffers bigint, dirty_buffers bigint, misplaced_buffers bigint,
    exact boolean)
AS 'MODULE_PATHNAME' LANGUAGE C STRICT VOLATILE PARALLEL RESTRICTED ROWS 8;
COMMENT ON FUNCTION numa_buffer_distribution(integer) IS
    'where the buffer pool is planned, and where the kernel has it';

CREATE FUNCTION numa_relation_distribution(relation regclass, max_samples integer DEFAULT 16384)
RETURNS TABLE (
    node integer, fork text, buffers bigint, exact boolean)
AS 'MODULE_PATHNAME' LANGUAGE C STRICT VOLATILE PARALLEL RESTRICTED ROWS 16;
COMMENT ON FUNCTION numa_relation_distribution(regclass, integer) IS
    'where a relation''s buffers are';

CREATE FUNCTION numa_shmem_distribution(max_samples integer DEFAULT 16384)
RETURNS TABLE (
    name text, node integer, resident_size bigint, exact boolean)
AS 'MODULE_PATHNAME' LANGUAGE C STRICT VOLATILE PARALLEL RESTRICTED ROWS 200;
COMMENT ON FUNCTION numa_shmem_distribution(integer) IS
    'where each entry of pg_shmem_allocations is';

CREATE FUNCTION numa_pgproc_distribution()
RETURNS TABLE (
    node integer, slots integer, used_slots integer)
AS 'MODULE_PATHNAME' LANGUAGE C STRICT VOLATILE PARALLEL RESTRICTED ROWS 8;
COMMENT ON FUNCTION numa_pgproc_distribution() IS
    'where the PGPROC slots are';

CREATE FUNCTION numa_huge_page_status()
RETURNS TABLE (
    requested text, in_use boolean, page_size bigint, segment_size bigint,
    pages_needed bigint, reason text, hint text, reason_code text,
    huge_page_size bigint, transparent boolean, cgroup_limit bigint)
AS 'MODULE_PATHNAME' LANGUAGE C STRICT VOLATILE PARALLEL RESTRICTED ROWS 1;
COMMENT ON FUNCTION numa_huge_page_status() IS
    'whether huge pages are in use, and what it would take';

CREATE FUNCTION numa_backend_memory(pid integer)
RETURNS TABLE (
    node integer, private_size bigint)
AS 'MODULE_PATHNAME' LANGUAGE C STRICT VOLATILE PARALLEL RESTRICTED ROWS 8;
COMMENT ON FUNCTION numa_backend_memory(integer) IS
    'where a server process''s private memory is';

CREATE FUNCTION numa_rebalance()
RETURNS TABLE (
    pages_moved bigint, pages_failed bigint, reason text)
AS 'MODULE_PATHNAME' LANGUAGE C STRICT VOLATILE ROWS 1;
COMMENT ON FUNCTION numa_rebalance() IS
    'move misplaced pages to where the plan wants them';

CREATE FUNCTION numa_placement_stats_reset()
RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C STRICT VOLATILE;
COMMENT ON FUNCTION numa_placement_stats_reset() IS
    'set the counts of numa_placement_stats to zero';

-- The advice compares numbers of mixed types, and an operator or function in the
-- target schema could match those better than the built-in one.  So the view is
-- parsed with pg_catalog alone, and @home@ stands for the target schema.
DO $do$
DECLARE
    home pg_catalog.text := pg_catalog.quote_ident(pg_catalog.current_schema());
    path pg_catalog.text := pg_catalog.current_setting('search_path');
    definition pg_catalog.text := $view$
CREATE VIEW @home@.numa_placement_advice AS
WITH status AS MATERIALIZED (SELECT * FROM @home@.numa_placement_status()),
features AS MATERIALIZED (SELECT * FROM @home@.numa_placement_features()),
kernel AS MATERIALIZED (SELECT * FROM @home@.numa_kernel_status()),
huge AS MATERIALIZED (SELECT * FROM @home@.numa_huge_page_status()),
huge_pools AS MATERIALIZED (SELECT * FROM @home@.numa_huge_page_pools()),
config AS MATERIALIZED (
    SELECT current_setting('numa_placement.enabled', true)::boolean AS enabled,
        current_setting('numa_placement.buffers', true) = 'off' AS buffers_off,
        current_setting('block_size')::bigint AS block_size,
        pg_size_bytes(current_setting('shared_buffers')) AS pool_size,
        2048 AS samples),

-- From here on, sizes are in bytes.
buffers AS MATERIALIZED (
    SELECT node, planned_buffers * block_size AS planned,
        used_buffers * block_size AS used,
        greatest(resident_buffers, used_buffers) * block_size AS resident,
        misplaced_buffers * block_size AS misplaced
    FROM config, @home@.numa_buffer_distribution(samples)
    WHERE node IS NOT NULL),

-- The nodes that this server may use.  Their memory is counted without huge pages.
nodes AS MATERIALIZED (
    SELECT node, allowed_cpu_count, memory_free, file_cache_size,
        memory_free + file_cache_size AS available,
        greatest(memory_total - (SELECT coalesce(sum(total_pages * page_size), 0)
                                 FROM huge_pools p WHERE p.node = n.node), 1) AS memory,
        coalesce(b.used, 0) AS used, coalesce(b.resident, 0) AS resident,
        CASE WHEN status.buffers <> 'off'
             THEN coalesce(b.planned, 0) / pool_size::numeric
             ELSE greatest(1.0 / count(*) OVER (), memory_total / sum(memory_total) OVER ())
        END AS fair_share
    FROM @home@.numa_nodes() n LEFT JOIN buffers b USING (node), status, config
    WHERE n.used),
pool AS MATERIALIZED (
    SELECT totals.*, status.buffers <> 'off' AS placed, grain,
        pool_size / samples AS sample_size,
        coalesce(misplaced >= greatest(16 * 2 ^ 20, 0.05 * resident + 2 * grain,
                                       10 * pool_size / samples), false) AS off_plan,
        pool_size / huge.page_size * 8 AS page_tables_each
    FROM (SELECT sum(used) AS used, sum(resident) AS resident, sum(misplaced) AS misplaced
          FROM buffers) totals, status, config, huge,
        greatest(huge.page_size, CASE WHEN transparent THEN huge_page_size END) AS grain),
facts AS MATERIALIZED (
    SELECT (SELECT count(*) > 1 FROM nodes) AS several_nodes,

        -- "try" is the default, so it takes a sign that someone wanted huge pages.
        requested = 'try' AND NOT in_use AND (
            current_setting('huge_page_size') <> '0'
            OR reason_code <> 'unsupported_size' AND (
                (SELECT source <> 'default' FROM pg_settings WHERE name = 'huge_pages')
                OR EXISTS (SELECT FROM huge_pools p
                           WHERE p.page_size = huge_page_size AND free_pages > 0))
        ) AS fell_back,
        CASE WHEN current_setting('numa_placement.pgproc_small_pages', true)::boolean
             THEN refused_calls ELSE array_remove(refused_calls, 'mlock')
        END AS refused
    FROM huge, kernel),
remedies AS MATERIALIZED (
    SELECT
        CASE WHEN NOT enabled OR buffers_off THEN
            concat(
                CASE WHEN NOT enabled THEN 'ALTER SYSTEM SET numa_placement.enabled = on; ' END,
                CASE WHEN buffers_off THEN 'ALTER SYSTEM SET numa_placement.buffers = auto; ' END,
                '-- then restart the server')
        WHEN NOT placed THEN coalesce(status.hint, 'Restart the server.')
        WHEN can_move_shared_pages THEN format('SELECT * FROM %s;', @rebalance@::regprocedure)
        ELSE 'Restart the server. With CAP_SYS_NICE, numa_rebalance() does it online.'
        END AS place_pool,
        CASE WHEN huge.reason_code = 'unsupported_size' THEN
            'ALTER SYSTEM SET huge_page_size = 0; -- then restart the server'
        WHEN huge.hint IS NOT NULL THEN
            concat(huge.hint,
                CASE WHEN requested = 'off'
                     THEN '; psql -c "ALTER SYSTEM SET huge_pages = try"' END,
                ' # then restart the server')
        WHEN requested = 'off' THEN
            'ALTER SYSTEM SET huge_pages = try; -- then restart the server'
        ELSE 'Restart the server.'
        END AS get_huge_pages
    FROM config, status, kernel, huge, pool),

findings (name, severity, finding, hint) AS (
    -- The allowances are for a stripe or page that is dealt whole, and for four
    -- standard deviations of the sample.
    (SELECT 'lopsided_pool', 'warning',
        format('node %s holds %s%% of the %s of buffers in use, and its fair share is %s%%',
               node, round(100 * n.used / pool.used), pg_size_pretty(pool.used),
               round(100 * fair_share)),
        place_pool
    FROM nodes n, pool, status, facts, remedies
    WHERE several_nodes AND NOT off_plan AND pool.used >= 64 * 2 ^ 20
        AND n.used > (fair_share + 0.15) * pool.used + greatest(stripe_size, grain)
                     + 2 * sqrt(pool.used * sample_size)
    ORDER BY n.used - fair_share * pool.used DESC LIMIT 1)
UNION ALL
    SELECT 'misplaced_buffers', 'warning',
        format('%s%% of the %s of resident buffers are not on their planned node',
               round(100 * misplaced / resident), pg_size_pretty(resident)),
        place_pool
    FROM pool, remedies WHERE off_plan
UNION ALL
    SELECT 'huge_pages_fell_back', 'warning', reason, get_huge_pages
    FROM huge, facts, remedies WHERE fell_back
UNION ALL
    SELECT 'huge_pool_short', 'warning',
        (SELECT string_agg(format('node %s has %s huge pages and needs %s',
                                  node, total_pages, needed_pages), '; ' ORDER BY node)
         FROM huge_pools WHERE missing_pages > 0),
        get_huge_pages
    FROM huge, remedies WHERE reason_code = 'huge_pool_short'
UNION ALL
    SELECT 'cgroup_huge_page_limit', 'critical',
        format('shared memory takes %s, but %s', pg_size_pretty(segment_size), reason), hint
    FROM huge WHERE reason_code = 'cgroup_limit'
UNION ALL
    SELECT 'cgroup_memory_limit', 'critical',
        format('shared memory takes %s, but %s allows only %s, so the server will swap '
               'or be killed as its buffers fill',
               pg_size_pretty(segment_size), memory_limit_file, pg_size_pretty(memory_limit)),
        format('echo %s > "%s" # or lower shared_buffers', 2 * segment_size, memory_limit_file)
    FROM huge, kernel WHERE NOT in_use AND memory_limit < segment_size
UNION ALL
    SELECT 'large_page_tables', 'notice',
        format('on small pages, a connection that reads the whole pool needs %s of page '
               'tables, or %s at max_connections; the machine has %s of them now',
               pg_size_pretty(page_tables_each), pg_size_pretty(at_most),
               coalesce(pg_size_pretty(page_tables_size), 'an unknown amount')),
        get_huge_pages
    FROM pool, huge, kernel, facts, remedies,
        LATERAL (SELECT page_tables_each * current_setting('max_connections')::integer)
            AS tables (at_most)
    WHERE NOT (in_use OR transparent OR fell_back) AND reason_code <> 'unsupported_size'
        AND page_tables_each >= 2 ^ 20 AND at_most >= 2 ^ 30
UNION ALL
    -- The weights are each node's part of the room that there is for the pool.
    SELECT 'node_low_on_memory', 'warning',
        format('node %s has %s of %s free or in the file cache, while another node has '
               'room; it holds %s of buffers',
               node, pg_size_pretty(available), pg_size_pretty(memory),
               pg_size_pretty(n.resident)),
        CASE WHEN in_use OR n.resident < 0.1 * memory THEN
            'numastat -m # the buffer pool is not the cause; this shows what is'
        WHEN NOT placed OR NOT enabled OR n.resident > (fair_share + 0.15) * pool_size THEN
            place_pool
        ELSE format(
            'ALTER SYSTEM SET numa_placement.weights = %L; -- then restart the server',
            (SELECT string_agg(format('%s:%s', node, ceil(100 * part)), ',' ORDER BY node)
             FROM (SELECT node, (available + resident) / sum(available + resident) OVER ()
                   FROM nodes) parts (node, part)))
        END
    FROM nodes n, pool, huge, config, remedies
    WHERE available < 0.1 * memory
        AND EXISTS (SELECT FROM nodes WHERE available > 0.3 * greatest(memory, n.memory))
UNION ALL
    SELECT 'node_full_of_file_cache', 'notice',
        format('the file cache takes %s of node %s and leaves %s free, so memory that '
               'is meant for that node comes from another',
               pg_size_pretty(file_cache_size), node, pg_size_pretty(memory_free)),
        'sync; echo 1 > /proc/sys/vm/drop_caches # at a quiet time: files must be read again'
    FROM nodes n
    WHERE memory_free < 0.1 * memory AND file_cache_size > 0.5 * memory
        AND EXISTS (SELECT FROM nodes WHERE memory_free > 0.3 * greatest(memory, n.memory))
UNION ALL
    SELECT 'inherited_interleave', 'warning',
        'the server was started with an interleave policy, which scatters each '
        'backend''s private memory over the nodes',
        'ALTER SYSTEM SET numa_placement.process_memory = local; ' ||
        CASE WHEN enabled THEN 'SELECT pg_reload_conf();' ELSE place_pool END
    FROM kernel, config, facts, remedies
    WHERE several_nodes AND inherited_policy = 'interleave' AND process_policy = 'interleave'
        AND current_setting('numa_placement.process_memory', true) <> 'interleave'
UNION ALL
    -- The higher bits are for memory tiering.
    SELECT 'numa_balancing', 'notice',
        format('kernel.numa_balancing is %s: the kernel takes page faults to sample and '
               'move private memory%s', numa_balancing,
               CASE WHEN placed OR in_use THEN ', and leaves the buffer pool alone'
                    ELSE ' and the buffer pool' END),
        concat('sysctl -w kernel.numa_balancing=', numa_balancing - 1,
               CASE WHEN NOT (placed OR in_use) THEN ' # once the pool is placed' END)
    FROM kernel, pool, huge, facts WHERE several_nodes AND numa_balancing % 2 = 1
UNION ALL
    SELECT 'zone_reclaim_mode', 'warning',
        format('vm.zone_reclaim_mode is %s: a full node stalls queries to evict its file '
               'cache, instead of using another node''s free memory', zone_reclaim_mode),
        'sysctl -w vm.zone_reclaim_mode=0'
    FROM kernel, facts WHERE several_nodes AND zone_reclaim_mode <> 0
UNION ALL
    SELECT 'refused_calls', 'warning',
        format('the server cannot use %s', array_to_string(refused, ', ')),
        coalesce(
            (SELECT min(hint) FROM features WHERE reason_code = 'libnuma_missing'),
            format('Allow them in the container''s seccomp profile, or add this line to '
                   'the systemd service, then restart the server: SystemCallFilter=%s',
                   array_to_string(refused, ' ')))
    FROM facts
    WHERE cardinality(refused) > 0 AND (several_nodes OR EXISTS (
        SELECT FROM features WHERE state IN ('partial', 'failed')
            AND reason_code IN ('call_refused', 'libnuma_missing')))
UNION ALL
    SELECT 'workers_spill', 'notice',
        format('%s of %s parallel workers found no idle CPU near their leader, and ran '
               'unpinned; CPUs per node: %s', spilled, spilled + pinned, cpus),
        format('ALTER SYSTEM SET %s; SELECT pg_reload_conf(), %s;',
               CASE WHEN cpus BETWEEN 2 AND
                         current_setting('max_parallel_workers_per_gather')::integer
                    THEN 'max_parallel_workers_per_gather = ' || cpus - 1
                    ELSE 'numa_placement.pin_workers = off' END,
               @reset@::regprocedure)
    FROM (SELECT sum(workers_pinned), sum(workers_spilled)
          FROM @home@.numa_placement_stats()) workers (pinned, spilled),
        (SELECT max(allowed_cpu_count) FROM nodes) largest (cpus), config
    WHERE enabled AND spilled >= 50 AND spilled > pinned),

-- Whatever else makes the status partial or failed.
other_findings AS (
    SELECT DISTINCT 'placement_incomplete', 'warning', reason,
        CASE reason_code WHEN 'off_plan' THEN place_pool
                         WHEN 'huge_pool_short' THEN get_huge_pages
                         ELSE coalesce(hint, 'See the server''s log.') END
    FROM features, config, remedies
    WHERE enabled AND state IN ('partial', 'failed') AND reason_code NOT IN (
        SELECT code FROM findings JOIN (VALUES
            ('misplaced_buffers', 'off_plan'),
            ('huge_pool_short', 'huge_pool_short'),
            ('cgroup_huge_page_limit', 'cgroup_limit'),
            ('cgroup_memory_limit', 'cgroup_limit'),
            ('refused_calls', 'call_refused'),
            ('refused_calls', 'libnuma_missing')) explains (name, code) USING (name)))
SELECT * FROM (TABLE findings UNION ALL TABLE other_findings) advice
ORDER BY array_position(ARRAY['critical', 'warning', 'notice'], severity), name, finding
$view$;
BEGIN
    SET LOCAL search_path = pg_catalog, pg_temp;

    -- In one pass, lest a part of the schema's name be taken for a placeholder.
    -- As a regprocedure, a hint's function is printed as its reader must type it.
    EXECUTE (
        SELECT string_agg(
            CASE piece
                WHEN 'home' THEN home
                WHEN 'rebalance' THEN quote_literal(home || '.numa_rebalance()')
                WHEN 'reset' THEN quote_literal(home || '.numa_placement_stats_reset()')
                ELSE piece
            END, '' ORDER BY place)
        FROM string_to_table(definition, '@') WITH ORDINALITY AS pieces (piece, place));
    PERFORM set_config('search_path', path, true);
END
$do$;
COMMENT ON VIEW numa_placement_advice IS
    'what is wrong, and what to do about it; a healthy server has no row';

-- pg_monitor may read everything, and PUBLIC nothing.  The two functions that
-- change something are for superusers, unless granted.
REVOKE ALL ON FUNCTION numa_rebalance(), numa_placement_stats_reset(),
    numa_placement_status(), numa_placement_features(), numa_nodes(),
    numa_kernel_status(), numa_huge_page_pools(), numa_backends(),
    numa_placement_stats(), numa_rebalance_progress(),
    numa_buffer_distribution(integer),
    numa_relation_distribution(regclass, integer),
    numa_shmem_distribution(integer), numa_pgproc_distribution(),
    numa_huge_page_status(), numa_backend_memory(integer)
FROM PUBLIC;
REVOKE ALL ON
    numa_placement_status, numa_placement_features, numa_nodes,
    numa_kernel_status, numa_huge_page_pools, numa_backends,
    numa_placement_stats, numa_rebalance_progress, numa_placement_advice
FROM PUBLIC;
GRANT EXECUTE ON FUNCTION
    numa_placement_status(), numa_placement_features(), numa_nodes(),
    numa_kernel_status(), numa_huge_page_pools(), numa_backends(),
    numa_placement_stats(), numa_rebalance_progress(),
    numa_buffer_distribution(integer),
    numa_relation_distribution(regclass, integer),
    numa_shmem_distribution(integer), numa_pgproc_distribution(),
    numa_huge_page_status(), numa_backend_memory(integer)
TO pg_monitor;
GRANT SELECT ON
    numa_placement_status, numa_placement_features, numa_nodes,
    numa_kernel_status, numa_huge_page_pools, numa_backends,
    numa_placement_stats, numa_rebalance_progress, numa_placement_advice
TO pg_monitor;
