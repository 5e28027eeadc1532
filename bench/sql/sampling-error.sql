-- The largest error of a node's sampled share of the pool, in points.
SELECT max(error) FROM (
    SELECT 100.0 * abs(coalesce(s.used_buffers, 0) - e.used_buffers) /
           sum(e.used_buffers) OVER () AS error
    FROM numa_buffer_distribution(0) e LEFT JOIN numa_buffer_distribution() s USING (node)) errors;
