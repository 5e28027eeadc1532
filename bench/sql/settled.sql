-- How far the buffers are on their way home. A share that is not known counts as none.
-- numa_databases samples the pool, which would slow the move, so it waits for the feature.
SELECT reason_code FROM numa_placement_features WHERE feature = 'home_buffers' \gset
\echo :reason_code
SELECT floor(coalesce(buffers_at_home_pct, 0)) FROM numa_databases
WHERE home_nodes IS NOT NULL AND :'reason_code' = 'ok';
