# promtool test rules monitoring/alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: a server that is healthy or switched off, or has mere notices, raises nothing
    interval: 1m
    input_series:
      - {series: 'sql_numa_placement_checked{instance="a"}', values: 0+60x60}
      - {series: 'sql_numa_placement_state{instance="a",state="active"}', values: 1x60}
      - {series: 'sql_numa_placement_state{instance="b",state="inactive"}', values: 1x60}
      - {series: 'sql_numa_placement_advice{name="numa_balancing"}', values: 1x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 1h, exp_samples: []}

  - name: state
    interval: 1m
    input_series:
      - series: sql_numa_placement_state{state="failed",reason_code="call_refused"}
        values: 1x10
      - series: sql_numa_placement_state{state="partial",reason_code="off_plan"}
        values: 1x6 stale
    alert_rule_test:
      - {alertname: NumaPlacementDegraded, eval_time: 4m}
      - alertname: NumaPlacementDegraded
        eval_time: 6m
        exp_alerts:
          - &failed
            exp_labels: {severity: warning, state: failed, reason_code: call_refused}
            exp_annotations: {summary: "Placement is failed: call_refused"}
          - exp_labels: {severity: warning, state: partial, reason_code: off_plan}
            exp_annotations: {summary: "Placement is partial: off_plan"}
      - {alertname: NumaPlacementDegraded, eval_time: 9m, exp_alerts: [*failed]}

  - name: balance and memory must be wrong for half an hour
    interval: 1m
    input_series:
      - {series: 'sql_numa_placement_advice{name="lopsided_pool"}', values: 1x40}
      - {series: 'sql_numa_placement_advice{name="misplaced_buffers"}', values: 1x20 stale}
      - {series: 'sql_numa_placement_advice{name="node_low_on_memory"}', values: 2x40}
    alert_rule_test:
      - {alertname: NumaPoolUnbalanced, eval_time: 29m}
      - alertname: NumaPoolUnbalanced
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, name: lopsided_pool}
            exp_annotations: {summary: "The buffer pool is out of balance: lopsided_pool"}
      - {alertname: NumaNodeLowOnMemory, eval_time: 29m}
      - alertname: NumaNodeLowOnMemory
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, name: node_low_on_memory}
            exp_annotations: {summary: A node is low on memory while another has room}

  - name: huge pages, and a limit that cannot wait
    interval: 1m
    input_series:
      - {series: 'sql_numa_placement_advice{name="huge_pool_short"}', values: 1x10}
      - {series: 'sql_numa_placement_advice{name="cgroup_huge_page_limit"}', values: 1x10}
    alert_rule_test:
      - alertname: NumaHugePagesMissing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, name: huge_pool_short}
            exp_annotations: {summary: "The server lacks huge pages: huge_pool_short"}
      - alertname: NumaCgroupLimitTooLow
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: critical, name: cgroup_huge_page_limit}
            exp_annotations:
              summary: "The server may crash as its buffers fill: cgroup_huge_page_limit"

  - name: a home that has had its sessions for an hour, but not their buffers
    interval: 1m
    input_series:
      - series: sql_numa_database{datname="astray",home_nodes="0",col="buffers_at_home_pct"}
        values: 50x70
      - series: sql_numa_database{datname="astray",home_nodes="0",col="buffers"}
        values: 9000x70
      - series: sql_numa_database{datname="astray",home_nodes="0",col="sessions"}
        values: 8x70
      - series: sql_numa_database{datname="astray",home_nodes="0",col="sessions_at_home"}
        values: 8x70
      - series: sql_numa_database{datname="settling",home_nodes="0",col="buffers_at_home_pct"}
        values: 25x30 98x40
      - series: sql_numa_database{datname="settling",home_nodes="0",col="buffers"}
        values: 9000x70
      - series: sql_numa_database{datname="settling",home_nodes="0",col="sessions"}
        values: 8x70
      - series: sql_numa_database{datname="settling",home_nodes="0",col="sessions_at_home"}
        values: 8x70
      - series: sql_numa_database{datname="spilled",home_nodes="0",col="buffers_at_home_pct"}
        values: 50x70
      - series: sql_numa_database{datname="spilled",home_nodes="0",col="buffers"}
        values: 9000x70
      - series: sql_numa_database{datname="spilled",home_nodes="0",col="sessions"}
        values: 8x70
      - series: sql_numa_database{datname="spilled",home_nodes="0",col="sessions_at_home"}
        values: 4x70
      - series: sql_numa_database{datname="unused",home_nodes="0",col="buffers_at_home_pct"}
        values: 50x70
      - series: sql_numa_database{datname="unused",home_nodes="0",col="buffers"}
        values: 9000x70
      - series: sql_numa_database{datname="unused",home_nodes="0",col="sessions"}
        values: 0x70
      - series: sql_numa_database{datname="unused",home_nodes="0",col="sessions_at_home"}
        values: 0x70
      - series: sql_numa_database{datname="tiny",home_nodes="0",col="buffers_at_home_pct"}
        values: 50x70
      - series: sql_numa_database{datname="tiny",home_nodes="0",col="buffers"}
        values: 300x70
      - series: sql_numa_database{datname="tiny",home_nodes="0",col="sessions"}
        values: 8x70
      - series: sql_numa_database{datname="tiny",home_nodes="0",col="sessions_at_home"}
        values: 8x70
    alert_rule_test:
      - {alertname: NumaHomeIneffective, eval_time: 59m}
      - alertname: NumaHomeIneffective
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, datname: astray, home_nodes: "0", col: buffers_at_home_pct}
            exp_annotations: {summary: "Buffers are not getting home: astray"}

  - name: blocks that cannot be moved home
    interval: 1m
    input_series:
      - {series: 'sql_numa_home_buffers{state="partial",reason_code="no_worker_slot"}', values: 1x70}
      - {series: 'sql_numa_home_buffers{state="active",reason_code="in_progress"}', values: 1x70}
      - {series: 'sql_numa_home_buffers{state="inactive",reason_code="switched_off"}', values: 1x70}
    alert_rule_test:
      - {alertname: NumaHomeIneffective, eval_time: 59m}
      - alertname: NumaHomeIneffective
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, state: partial, reason_code: no_worker_slot}
            exp_annotations: {summary: "Buffers are not getting home: no_worker_slot"}

  - name: sessions that stay away from a home, be it a role's or an automatic one
    interval: 1m
    input_series:
      - series: sql_numa_home_processes{datname="shop",rolname="",home_nodes="0",automatic="false",col="processes"}
        values: 8x90
      - series: sql_numa_home_processes{datname="shop",rolname="",home_nodes="0",automatic="false",col="processes_away"}
        values: 4x30 0 4x59
      - series: sql_numa_home_processes{datname="shop",rolname="ann",home_nodes="1",automatic="true",col="processes"}
        values: 8x90
      - series: sql_numa_home_processes{datname="shop",rolname="ann",home_nodes="1",automatic="true",col="processes_away"}
        values: 8x90
      - series: sql_numa_home_processes{datname="burst",rolname="",home_nodes="2",automatic="true",col="processes"}
        values: 8x90
      - series: sql_numa_home_processes{datname="burst",rolname="",home_nodes="2",automatic="true",col="processes_away"}
        values: 8x20 0x70
      - series: sql_numa_home_processes{datname="few",rolname="",home_nodes="3",automatic="false",col="processes"}
        values: 8x90
      - series: sql_numa_home_processes{datname="few",rolname="",home_nodes="3",automatic="false",col="processes_away"}
        values: 2x90
      - series: sql_numa_home_processes{datname="unused",rolname="",home_nodes="3",automatic="false",col="processes"}
        values: 0x90
      - series: sql_numa_home_processes{datname="unused",rolname="",home_nodes="3",automatic="false",col="processes_away"}
        values: 0x90
    alert_rule_test:
      - {alertname: NumaSessionsNotAtHome, eval_time: 59m}
      - alertname: NumaSessionsNotAtHome
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, datname: shop, home_nodes: "0", automatic: "false"}
            exp_annotations: {summary: "Sessions do not run at home: shop"}
          - exp_labels: {severity: warning, datname: shop, rolname: ann, home_nodes: "1", automatic: "true"}
            exp_annotations: {summary: "Sessions do not run at home: ann"}

  - name: sessions that are not sent home, or do not fit there
    interval: 1m
    input_series:
      - {series: 'sql_numa_home_sessions{state="inactive",reason_code="load_unknown"}', values: 1x70}
      - {series: 'sql_numa_home_sessions{state="failed",reason_code="call_refused"}', values: 1x70}
      - {series: 'sql_numa_home_sessions{state="inactive",reason_code="switched_off"}', values: 1x70}
      - {series: 'sql_numa_home_sessions{state="active",reason_code="not_needed"}', values: 1x70}
      - {series: 'sql_numa_placement_advice{name="home_too_small"}', values: 1x70}
    alert_rule_test:
      - alertname: NumaSessionsNotAtHome
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, state: inactive, reason_code: load_unknown}
            exp_annotations: {summary: "Sessions do not run at home: load_unknown"}
          - exp_labels: {severity: warning, state: failed, reason_code: call_refused}
            exp_annotations: {summary: "Sessions do not run at home: call_refused"}
          - exp_labels: {severity: warning, name: home_too_small}
            exp_annotations: {summary: "Sessions do not run at home: home_too_small"}

  - name: moving that never ends, unlike a first settling or that of a server that evicts
    interval: 5m
    input_series:
      - {series: 'sql_numa_buffers{instance="endless",node="0",col="planned"}', values: 6000x60}
      - {series: 'sql_numa_buffers{instance="endless",node="1",col="planned"}', values: 6000x60}
      - {series: 'sql_numa_resettling{instance="endless",col="blocks_read"}', values: 0+1500x60}
      - {series: 'sql_numa_buffers{instance="settles",node="0",col="planned"}', values: 6000x60}
      - {series: 'sql_numa_buffers{instance="settles",node="1",col="planned"}', values: 6000x60}
      - {series: 'sql_numa_resettling{instance="settles",col="blocks_read"}', values: 0+6000x4 24000x55}
      - {series: 'sql_numa_buffers{instance="evicts",node="0",col="planned"}', values: 6000x60}
      - {series: 'sql_numa_buffers{instance="evicts",node="1",col="planned"}', values: 6000x60}
      - {series: 'sql_numa_resettling{instance="evicts",col="blocks_read"}', values: 0+600x60}
    alert_rule_test:
      - {alertname: NumaHomesUnsettled, eval_time: 2h}
      - alertname: NumaHomesUnsettled
        eval_time: 4h
        exp_alerts:
          - exp_labels: {severity: warning, instance: endless}
            exp_annotations: &unsettled
              summary: Blocks or automatic homes keep moving, which costs reads and writes

  - name: an automatic home that keeps changing, unlike several that change once an hour
    interval: 5m
    input_series:
      - {series: 'sql_numa_resettling{instance="flaps",col="homes_changed"}', values: 0+0.16x72}
      - {series: 'sql_numa_resettling{instance="drifts",col="homes_changed"}', values: 0+0.16x72}
      - series: sql_numa_home_processes{instance="flaps",datname="a",home_nodes="0",automatic="true",col="processes"}
        values: 4x72
      - series: sql_numa_home_processes{instance="flaps",datname="a",home_nodes="1",automatic="true",col="processes"}
        values: 4x72
      - series: sql_numa_home_processes{instance="drifts",datname="a",home_nodes="0",automatic="true",col="processes"}
        values: 4x72
      - series: sql_numa_home_processes{instance="drifts",datname="b",home_nodes="1",automatic="true",col="processes"}
        values: 4x72
    alert_rule_test:
      - alertname: NumaHomesUnsettled
        eval_time: 6h
        exp_alerts:
          - exp_labels: {severity: warning, instance: flaps}
            exp_annotations: *unsettled

  - name: an exporter that serves old values
    interval: 1m
    input_series:
      - {series: sql_numa_placement_checked, values: 0x30}
    alert_rule_test:
      - {alertname: NumaMetricsStale, eval_time: 10m}
      - &stale
        alertname: NumaMetricsStale
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The exporter is not reading numa_placement}

  - name: an exporter that serves none
    interval: 1m
    alert_rule_test: [*stale]
