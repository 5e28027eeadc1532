-- The reports on shared memory.
SELECT setting::integer AS pool FROM pg_settings WHERE name = 'shared_buffers' \gset

SELECT bool_and(exact) AS exact, sum(used_buffers) BETWEEN 1 AND :pool AS some_used,
    bool_and(dirty_buffers <= used_buffers) AS dirty_are_used,
    coalesce(bool_and(used_buffers <= resident_buffers), true) AS used_are_resident,
    coalesce(sum(planned_buffers), :pool) = :pool AS all_planned_or_none
FROM numa_buffer_distribution(0);

SELECT bool_or(exact) AS exact, sum(used_buffers) BETWEEN 1 AND :pool AS some_used
FROM numa_buffer_distribution(:pool / 2);

SELECT bool_and(exact) AS exact FROM numa_buffer_distribution(2147483647);

-- Every allocation has a row, and none is more than resident.
SELECT count(*) AS wrong_allocations
FROM (SELECT coalesce(name, '') AS name, sum(resident_size) AS resident, true AS reported
      FROM numa_shmem_distribution(0) GROUP BY 1) d
FULL JOIN (SELECT coalesce(name, '') AS name, allocated_size FROM pg_shmem_allocations) a
    USING (name)
WHERE reported IS NULL OR allocated_size IS NULL OR resident > allocated_size;

SELECT count(DISTINCT name) = (SELECT count(name) FROM pg_shmem_allocations) AS all_named,
    bool_and(exact) AS exact
FROM numa_shmem_distribution(1);
