# Alert rules for nodes that are scraped under the job name "tollgate".
# Check a change with: promtool test rules alerts.test.yml
groups:
  - name: tollgate
    rules:
      - alert: TollgateNodeDown
        expr: up{job="tollgate"} == 0 or absent(up{job="tollgate"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A node cannot be scraped. Check its process and its admin listener.

      # A tool's own errors and a policy's denials are the tenant's business, and do not count.
      - alert: TollgateCallsFailing
        expr: |
          sum by (kind) (rate(tollgate_calls_total{outcome="failed"}[5m]))
            / sum by (kind) (rate(tollgate_calls_total[5m])) > 0.05
          and sum by (kind) (rate(tollgate_calls_total{outcome="failed"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of {{ $labels.kind }} calls cannot run or break. The call records show whose.

      # These counters appear at their first event, which increase() alone would miss.
      - alert: TollgateAmbiguousCalls
        expr: |
          increase(tollgate_calls_total{outcome="ambiguous"}[10m]) > 0
          or (tollgate_calls_total{outcome="ambiguous"} unless tollgate_calls_total offset 10m)
        labels: {severity: warning}
        annotations:
          summary: Some {{ $labels.kind }} calls may have had an effect and gave no answer. Check the upstream.

      - alert: TollgateRoleRestarted
        expr: |
          increase(tollgate_actor_restarts_total[10m]) > 0
          or (tollgate_actor_restarts_total unless tollgate_actor_restarts_total offset 10m)
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.role }} role failed and was restarted. The node's log has the cause.

      - alert: TollgateQueueFull
        expr: rate(tollgate_queue_refusals_total[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.queue }} queue keeps refusing work. Add a node, or find the busy account.

      - alert: TollgateJournalSlow
        expr: |
          histogram_quantile(0.99, sum by (instance, le) (rate(tollgate_journal_sync_seconds_bucket[5m]))) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Ledger writes take over 100 ms, and every call waits for one. Check the disk or the database.

      - alert: TollgateSpansLost
        expr: rate(tollgate_spans_lost_total[5m]) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: The trace collector takes no spans. Calls are unaffected.
