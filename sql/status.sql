-- The reports on the machine and on the extension itself.
SELECT state IN ('active', 'inactive', 'partial', 'failed') AS known_state,
    reason_code ~ '^[a-z_]+$' AS has_code, reason <> '' AS has_reason,
    buffers IN ('striped', 'interleave', 'off') AS known_mode,
    nodes = ARRAY(SELECT node FROM numa_nodes WHERE used ORDER BY node) AS same_nodes
FROM numa_placement_status;

SELECT feature, state IN ('active', 'inactive', 'partial', 'failed') AS known_state,
    reason_code ~ '^[a-z_]+$' AND reason <> '' AS explained
FROM numa_placement_features ORDER BY feature COLLATE "C";

SELECT count(*) = count(DISTINCT node) AS one_row_each,
    bool_and(used = (skip_reason IS NULL)) AS skips_explained,
    bool_and(memory_free + file_cache_size <= memory_total) AS memory_adds_up,
    bool_and(cardinality(distances) = (SELECT count(*) FROM numa_nodes)) AS all_distances,
    bool_and((allowed_cpus = '') = (allowed_cpu_count = 0)) AS cpus_counted
FROM numa_nodes;

SELECT requested = current_setting('huge_pages') AS as_requested,
    in_use = (page_size = huge_page_size) AS page_size_agrees,
    pages_needed = current_setting('shared_memory_size_in_huge_pages')::bigint AS same_need,
    segment_size >= pg_size_bytes(current_setting('shared_buffers')) AS holds_the_pool
FROM numa_huge_page_status();

SELECT count(*) AS impossible_pools FROM numa_huge_page_pools
WHERE free_pages > total_pages OR missing_pages > needed_pages;

SELECT refused_calls IS NOT NULL AS calls_probed FROM numa_kernel_status;

SELECT count(*) AS incomplete_findings FROM numa_placement_advice
WHERE (severity IN ('critical', 'warning', 'notice') AND finding <> '' AND hint <> '')
    IS NOT TRUE;

SELECT count(*) AS running_rebalances FROM numa_rebalance_progress;
