# One scrape job is one cluster. Only the leader has the cluster's and the supervisors' metrics, so the rules
# aggregate `instance` away, and a change of leader does not restart an alert.
groups:
  - name: stoplog-cluster
    rules:
      - alert: StoplogNoQuorum
        expr: max by (job) (stoplog_raft_has_quorum) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No coordinator has a quorum, so nothing is published. Start the missing coordinators.
      - alert: StoplogCoordinatorsAbsent
        expr: absent(stoplog_raft_has_quorum)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No coordinator is being scraped. Check that they run, and the scrape's token.
      - alert: StoplogCoordinatorUnreachable
        expr: max by (job) (stoplog_members - stoplog_members_reachable) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The leader cannot reach every coordinator. See `stoplog cluster status`.
      - alert: StoplogNoWorkers
        expr: max by (job) (stoplog_workers) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No worker holds a lease, so nothing is read.
      - alert: StoplogWorkerCutOff
        expr: stoplog_worker_joined == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The worker at {{ $labels.instance }} gets no answer from the leader."
      - alert: StoplogWorkerFaulty
        expr: max by (job, worker) (stoplog_faulty_worker) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: >-
            The worker {{ $labels.worker }} takes no tasks. Free its disk, or mend its way to the warehouse;
            `stoplog cluster status` says which.
      - alert: StoplogArchiveFailing
        expr: max by (job) (stoplog_archive_failing) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Events are not reaching the warehouse. See `stoplog cluster status`.

  - name: stoplog-supervisors
    rules:
      - alert: StoplogSupervisorHalted
        expr: max by (job, supervisor) (stoplog_supervisor_state{state="halted"}) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "It waits for a person. See `stoplog status {{ $labels.supervisor }}`."
      - alert: StoplogSupervisorUnhealthy
        expr: max by (job, supervisor) (stoplog_supervisor_state{state="unhealthy"}) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Something holds it up. See `stoplog status {{ $labels.supervisor }}`."
      - alert: StoplogTableStale
        expr: |
          time() - max by (job, supervisor) (stoplog_complete_through_timestamp_seconds) > 1800
          and max by (job, supervisor) (stoplog_supervisor_state{state=~"running|unhealthy"}) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The table {{ $labels.supervisor }} is not complete through the last half hour."
      - alert: StoplogLagging
        expr: |
          max by (job, supervisor) (stoplog_lag_seconds) > 900
          and max by (job, supervisor) (stoplog_supervisor_state{state="running"}) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.supervisor }} has unread records over 15 minutes old. It may need more tasks."
      - alert: StoplogNoFreeSlot
        expr: max by (job, supervisor) (stoplog_waiting_on{cause="slot"}) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "A task of {{ $labels.supervisor }} has nowhere to run. Add a worker, or slots."
      - alert: StoplogDataLost
        expr: |
          max by (job, supervisor) (stoplog_gap_offsets_total)
          > min by (job, supervisor) (min_over_time(stoplog_gap_offsets_total[30m]))
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.supervisor }} has recorded a gap: offsets that its table will never hold."
      - alert: StoplogDeadLetters
        expr: |
          sum by (job, supervisor) (rate(stoplog_dead_letters_total[15m]))
          > 0.01 * sum by (job, supervisor) (rate(stoplog_rows_total[15m]))
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Records are not decoding. See `stoplog dead-letters list {{ $labels.supervisor }}`."
      # A column's series begins with its first rescued values, which `increase` would miss.
      - alert: StoplogValuesRescued
        expr: |
          max by (job, supervisor, column) (stoplog_rescued_values_total)
          unless max by (job, supervisor, column) (stoplog_rescued_values_total)
          <= max by (job, supervisor, column) (max_over_time(stoplog_rescued_values_total[1h] offset 30m))
        labels: { severity: warning }
        annotations:
          summary: >-
            Values for {{ $labels.column }} are going to `_rescued`. Declare a column that fits them;
            `stoplog status {{ $labels.supervisor }}` says how.
      - alert: StoplogTasksFailing
        expr: sum by (job, supervisor) (increase(stoplog_task_outcomes_total{outcome=~"failed|lost"}[15m])) > 5
        labels: { severity: warning }
        annotations:
          summary: "Tasks of {{ $labels.supervisor }} keep failing or being lost."
      - alert: StoplogBreakerOpen
        expr: max by (job, supervisor, reason) (stoplog_backfill_breaker_open) == 1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.reason }} breaker keeps {{ $labels.supervisor }} from skipping to fresh data."
