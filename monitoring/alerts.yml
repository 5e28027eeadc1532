# Prometheus rules over the metrics of sql-exporter.yml. Most thresholds are those
# of numa_placement_advice, which knows the plan, the page size and the sample.
groups:
  - name: numa_placement
    rules:
      - alert: NumaPlacementDegraded
        expr: sql_numa_placement_state{state=~"partial|failed"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Placement is {{ $labels.state }}: {{ $labels.reason_code }}"

      - alert: NumaPoolUnbalanced
        expr: sql_numa_placement_advice{name=~"lopsided_pool|misplaced_buffers"} > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "The buffer pool is out of balance: {{ $labels.name }}"

      - alert: NumaNodeLowOnMemory
        expr: sql_numa_placement_advice{name="node_low_on_memory"} > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: A node is low on memory while another has room

      - alert: NumaHugePagesMissing
        expr: sql_numa_placement_advice{name=~"huge_pages_fell_back|huge_pool_short"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The server lacks huge pages: {{ $labels.name }}"

      - alert: NumaCgroupLimitTooLow
        expr: sql_numa_placement_advice{name=~"cgroup_.*"} > 0
        labels:
          severity: critical
        annotations:
          summary: "The server may crash as its buffers fill: {{ $labels.name }}"

      # Half of the buffers and sessions are on one socket of two by chance.
      - alert: NumaHomeIneffective
        expr: |
          sql_numa_database{col="buffers_at_home_pct"} < 60
            and ignoring (col) sql_numa_database{col="buffers"} >= 2048
            and ignoring (col) sql_numa_database{col="sessions_at_home"}
              > ignoring (col) 0.75 * sql_numa_database{col="sessions"}
          or sql_numa_home_buffers{state=~"partial|failed"} == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "Buffers are not getting home: {{ or $labels.datname $labels.reason_code }}"

      # Averages, since one quiet minute would otherwise start the hour anew.
      - alert: NumaSessionsNotAtHome
        expr: |
          avg_over_time(sql_numa_home_processes{col="processes_away"}[15m])
            > ignoring (col) 0.25 * avg_over_time(sql_numa_home_processes{col="processes"}[15m])
          or sql_numa_placement_advice{name="home_too_small"} > 0
          or sql_numa_home_sessions{state=~"partial|failed"} == 1
          or sql_numa_home_sessions{reason_code=~"load_unknown|no_procfs"} == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "Sessions do not run at home: {{ or $labels.rolname $labels.datname $labels.reason_code $labels.name }}"

      # A server that evicts moves at most a third of its pool in an hour. A home that
      # keeps changing is held back to twice an hour.
      - alert: NumaHomesUnsettled
        expr: |
          sum without (col) (increase(sql_numa_resettling{col="blocks_read"}[1h]))
            > sum without (col, node) (sql_numa_buffers{col="planned"} > 0)
          or sum without (col) (increase(sql_numa_resettling{col="homes_changed"}[3h]))
            > 4 * count without (col, datname, rolname) (max without (home_nodes, automatic) (
              max_over_time(sql_numa_home_processes{col="processes", automatic="true"}[3h])))
        for: 2h
        labels:
          severity: warning
        annotations:
          summary: Blocks or automatic homes keep moving, which costs reads and writes

      - alert: NumaMetricsStale
        expr: time() - sql_numa_placement_checked > 600 or absent(sql_numa_placement_checked)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The exporter is not reading numa_placement
