# For `promtool test rules`. Each story asserts on the whole set of firing alerts. A sample is a minute.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a healthy cluster is quiet, and so are an election and a suspended supervisor that falls behind
    interval: 1m
    input_series:
      - { series: 'stoplog_raft_has_quorum{instance="c1"}', values: 1x38 0 1x20 }
      - { series: 'stoplog_members{instance="c1"}', values: 3x60 }
      - { series: 'stoplog_members_reachable{instance="c1"}', values: 3x60 }
      - { series: 'stoplog_workers', values: 2x60 }
      - { series: 'stoplog_supervisor_state{supervisor="a", state="running"}', values: 1x60 }
      - { series: 'stoplog_supervisor_state{supervisor="a", state="halted"}', values: 0x60 }
      - { series: 'stoplog_complete_through_timestamp_seconds{supervisor="a"}', values: 0+60x60 }
      - { series: 'stoplog_rows_total{supervisor="a"}', values: 0+1000x60 }
      - { series: 'stoplog_dead_letters_total{supervisor="a"}', values: 0+1x60 }
      - { series: 'stoplog_gap_offsets_total{supervisor="a"}', values: 30x60 }
      - { series: 'stoplog_task_outcomes_total{supervisor="a", outcome="succeeded"}', values: 0+5x60 }
      - { series: 'stoplog_supervisor_state{supervisor="b", state="running"}', values: 0x60 }
      - { series: 'stoplog_lag_seconds{supervisor="b"}', values: 0+60x60 }
      - { series: 'stoplog_complete_through_timestamp_seconds{supervisor="b"}', values: 0x60 }
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 60m, exp_samples: [] }

  - name: nothing is scraped
    interval: 1m
    promql_expr_test:
      - expr: &firing count by (alertname, supervisor) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: [{ labels: '{alertname="StoplogCoordinatorsAbsent"}', value: 1 }]

  - name: one coordinator is cut off, and then the quorum is lost
    interval: 1m
    input_series:
      - { series: 'stoplog_raft_has_quorum{instance="c1"}', values: 1x10 0x10 }
      - { series: 'stoplog_raft_has_quorum{instance="c2"}', values: 0x20 }
      - { series: 'stoplog_members{instance="c1"}', values: 3x10 stale }
      - { series: 'stoplog_members_reachable{instance="c1"}', values: 2x10 stale }
      - { series: 'stoplog_worker_joined{instance="w1"}', values: 1x10 0x10 }
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: [{ labels: '{alertname="StoplogCoordinatorUnreachable"}', value: 1 }]
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="StoplogNoQuorum"}', value: 1 }
          - { labels: '{alertname="StoplogWorkerCutOff"}', value: 1 }

  - name: a change of leader neither restarts an alert nor hides a new gap, which is forgotten in half an hour
    interval: 1m
    input_series:
      - { series: stoplog_raft_has_quorum, values: 1x50 }
      - { series: 'stoplog_supervisor_state{instance="c1", supervisor="a", state="unhealthy"}', values: 1x6 stale }
      - { series: 'stoplog_supervisor_state{instance="c2", supervisor="a", state="unhealthy"}', values: _x7 1x5 0x40 }
      - { series: 'stoplog_gap_offsets_total{instance="c1", supervisor="a"}', values: 0x6 stale }
      - { series: 'stoplog_gap_offsets_total{instance="c2", supervisor="a"}', values: _x7 30x45 }
    promql_expr_test:
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - { labels: '{alertname="StoplogSupervisorUnhealthy", supervisor="a"}', value: 1 }
          - { labels: '{alertname="StoplogDataLost", supervisor="a"}', value: 1 }
      - { expr: *firing, eval_time: 45m, exp_samples: [] }

  - name: a worker's fault is named once it lasts, across a change of leader, and until it is mended
    interval: 1m
    input_series:
      - { series: stoplog_raft_has_quorum, values: 1x20 }
      - { series: 'stoplog_faulty_worker{instance="c1", worker="w1"}', values: 1x2 stale }
      - { series: 'stoplog_faulty_worker{instance="c2", worker="w1"}', values: _x3 1x6 stale }
      - { series: 'stoplog_faulty_worker{instance="c2", worker="w2"}', values: _x4 1x2 stale }
    alert_rule_test:
      - alertname: StoplogWorkerFaulty
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, worker: w1 }
            exp_annotations:
              summary: >-
                The worker w1 takes no tasks. Free its disk, or mend its way to the warehouse;
                `stoplog cluster status` says which.
    promql_expr_test:
      - { expr: *firing, eval_time: 11m, exp_samples: [] }

  - name: a column's first rescued values alert for half an hour, later ones do again, and a new leader's old ones do not
    interval: 1m
    input_series:
      - { series: stoplog_raft_has_quorum, values: 1x100 }
      - { series: 'stoplog_rescued_values_total{instance="c1", supervisor="a", column="price"}', values: _x10 3x39 stale }
      - { series: 'stoplog_rescued_values_total{instance="c2", supervisor="a", column="price"}', values: _x52 3x37 4x10 }
    alert_rule_test:
      - alertname: StoplogValuesRescued
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, supervisor: a, column: price }
            exp_annotations:
              summary: Values for price are going to `_rescued`. Declare a column that fits them; `stoplog status a` says how.
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS{alertstate="firing"}[45m])', eval_time: 89m, exp_samples: [] }
      - expr: *firing
        eval_time: 91m
        exp_samples: [{ labels: '{alertname="StoplogValuesRescued", supervisor="a"}', value: 1 }]

  - name: each lasting trouble has its alert
    interval: 1m
    input_series:
      - { series: stoplog_raft_has_quorum, values: 1x40 }
      - { series: stoplog_workers, values: 0x40 }
      - { series: stoplog_archive_failing, values: 1x40 }
      - { series: 'stoplog_supervisor_state{supervisor="a", state="halted"}', values: 1x40 }
      - { series: 'stoplog_supervisor_state{supervisor="b", state="running"}', values: 1x40 }
      - { series: 'stoplog_complete_through_timestamp_seconds{supervisor="b"}', values: 0x40 }
      - { series: 'stoplog_lag_seconds{supervisor="b"}', values: 0+60x40 }
      - { series: 'stoplog_waiting_on{supervisor="b", cause="slot"}', values: 1x40 }
      - { series: 'stoplog_rows_total{supervisor="c"}', values: 0x40 }
      - { series: 'stoplog_dead_letters_total{supervisor="c"}', values: 0+10x40 }
      - { series: 'stoplog_task_outcomes_total{supervisor="c", outcome="failed"}', values: 0+1x40 }
      - { series: 'stoplog_backfill_breaker_open{supervisor="c", reason="retention"}', values: 1x40 }
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="StoplogNoWorkers"}', value: 1 }
          - { labels: '{alertname="StoplogArchiveFailing"}', value: 1 }
          - { labels: '{alertname="StoplogSupervisorHalted", supervisor="a"}', value: 1 }
          - { labels: '{alertname="StoplogTableStale", supervisor="b"}', value: 1 }
          - { labels: '{alertname="StoplogLagging", supervisor="b"}', value: 1 }
          - { labels: '{alertname="StoplogNoFreeSlot", supervisor="b"}', value: 1 }
          - { labels: '{alertname="StoplogDeadLetters", supervisor="c"}', value: 1 }
          - { labels: '{alertname="StoplogTasksFailing", supervisor="c"}', value: 1 }
          - { labels: '{alertname="StoplogBreakerOpen", supervisor="c"}', value: 1 }
