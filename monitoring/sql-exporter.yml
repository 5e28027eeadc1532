# For prometheus-sql-exporter. PGHOST and PGUSER name the server, and a role that
# has pg_monitor. Each metric is sql_NAME, with a series per value in the label
# "col". The exporter cannot take NULL, so what is not known is NaN.
jobs:
  - name: numa_placement
    interval: 1m
    connections:
      # The database and the schema that have the extension.
      - postgres:///postgres?sslmode=disable&search_path=public
    queries:
      - name: numa_placement_state
        help: 1 for the state of placement, with its cause
        labels: [state, reason_code]
        values: [current]
        query: SELECT state, reason_code, 1 AS current FROM numa_placement_status

      # The exporter goes on serving old values when a query fails.
      - name: numa_placement_checked
        help: when the server last answered, in seconds since 1970
        values: [time]
        query: SELECT date_part('epoch', now()) AS time FROM numa_placement_status

      - name: numa_placement_advice
        help: the number of findings of each name
        labels: [name, severity]
        values: [findings]
        allow_zero_rows: true
        query: |
          SELECT name, severity, count(*) AS findings
          FROM numa_placement_advice GROUP BY name, severity

      - name: numa_buffers
        help: shared buffers by node, from a sample
        labels: [node]
        values: [planned, resident, used, dirty, misplaced]
        query: |
          SELECT coalesce(node::text, 'unknown') AS node,
            coalesce(planned_buffers::float8, 'NaN') AS planned,
            coalesce(resident_buffers::float8, 'NaN') AS resident,
            coalesce(used_buffers::float8, 'NaN') AS used,
            coalesce(dirty_buffers::float8, 'NaN') AS dirty,
            coalesce(misplaced_buffers::float8, 'NaN') AS misplaced
          FROM numa_buffer_distribution()

      - name: numa_node_memory_bytes
        help: each node's memory
        labels: [node]
        values: [total, free, file_cache]
        allow_zero_rows: true
        query: |
          SELECT node::text, memory_total AS total, memory_free AS free,
            file_cache_size AS file_cache
          FROM numa_nodes WHERE memory_total IS NOT NULL

      - name: numa_node_cpu_seconds
        help: each node's CPU time since the machine started
        labels: [node]
        values: [busy, idle]
        allow_zero_rows: true
        query: |
          SELECT node::text, cpu_busy_seconds AS busy, cpu_idle_seconds AS idle
          FROM numa_nodes WHERE cpu_busy_seconds IS NOT NULL

      - name: numa_huge_pages
        help: whether shared memory is on huge pages, and how many it takes
        labels: [requested]
        values: [in_use, needed, transparent]
        query: |
          SELECT requested, in_use::integer, pages_needed AS needed,
            transparent::integer
          FROM numa_huge_page_status()

      - name: numa_huge_buffers
        help: resident buffers by node, and those on huge pages of either kind, from a sample
        labels: [node]
        values: [resident, huge]
        query: |
          SELECT coalesce(node::text, 'unknown') AS node, resident_buffers AS resident,
            coalesce(huge_buffers::float8, 'NaN') AS huge
          FROM numa_huge_page_distribution(2048)

      - name: numa_huge_page_pool
        help: each node's huge pages, and how many more this server needs there
        labels: [node, page_size]
        values: [total, free, missing]
        allow_zero_rows: true
        query: |
          SELECT node::text, page_size::text, total_pages AS total, free_pages AS free,
            missing_pages AS missing
          FROM numa_huge_page_pools

      - name: numa_pins
        help: processes pinned or left free since the counts were reset
        labels: [node]
        values: [workers_pinned, workers_spilled, backends_pinned, backends_spilled, failures]
        allow_zero_rows: true
        query: |
          SELECT node::text, workers_pinned, workers_spilled, backends_pinned,
            backends_spilled, failures
          FROM numa_placement_stats

      - name: numa_scan_blocks
        help: blocks read in local scans since the counts were reset, by the reader's node
        labels: [node]
        values: [local, remote, outside, unknown]
        allow_zero_rows: true
        query: |
          SELECT node::text, local_blocks AS local, remote_blocks AS remote,
            outside_blocks AS outside, unknown_blocks AS unknown
          FROM numa_scan_stats

      - name: numa_homes
        help: blocks moved for home nodes, and sessions that had to leave theirs
        values: [bytes_moved, pages_failed, sessions_spilled, sessions_returned]
        query: |
          SELECT bytes_moved, pages_failed, sessions_spilled, sessions_returned
          FROM numa_home_stats

      - name: numa_resettling
        help: what moving blocks home has cost, and how often an automatic home has changed
        values: [visits, blocks_read, blocks_written, blocks_displaced, homes_changed]
        query: |
          SELECT visits, blocks_read, blocks_written, blocks_displaced, homes_changed
          FROM numa_resettle_stats

      - name: numa_home_buffers
        help: 1 for the state of the moving of blocks to their homes, with its cause
        labels: [state, reason_code]
        values: [current]
        query: |
          SELECT state, reason_code, 1 AS current
          FROM numa_placement_features WHERE feature = 'home_buffers'

      - name: numa_home_sessions
        help: 1 for the state of the sending of sessions to their homes, with its cause
        labels: [state, reason_code]
        values: [current]
        query: |
          SELECT state, reason_code, 1 AS current
          FROM numa_placement_features WHERE feature = 'home_nodes'

      - name: numa_home_processes
        help: the processes of each home, set or automatic, and those that have spilled
        labels: [datname, rolname, home_nodes, automatic]
        values: [processes, processes_away]
        allow_zero_rows: true
        query: |
          SELECT coalesce(datname::text, '') AS datname, coalesce(rolname::text, '') AS rolname,
            home_nodes, automatic::text, processes, processes_away
          FROM numa_homes

      - name: numa_database
        help: each database's buffers and sessions, and how many of them are at its home
        labels: [datname, home_nodes]
        values: [buffers, buffers_at_home_pct, sessions, sessions_at_home, local_reads_pct]
        query: |
          SELECT datname::text, coalesce(home_nodes, 'none') AS home_nodes, buffers,
            coalesce(buffers_at_home_pct, 'NaN') AS buffers_at_home_pct, sessions,
            coalesce(sessions_at_home::float8, 'NaN') AS sessions_at_home,
            coalesce(local_reads_pct, 'NaN') AS local_reads_pct
          FROM numa_databases
