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

      - alert: NumaMetricsStale
        expr: time() - sql_numa_placement_checked > 600 or absent(sql_numa_placement_checked)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The exporter is not reading numa_placement
