rule_files: [alerts.yml]

tests:
  - name: a healthy node raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="tollgate"}', values: 1+0x30}
      - {series: 'tollgate_calls_total{kind="mcp",outcome="ok"}', values: 0+600x30}
      - {series: 'tollgate_calls_total{kind="mcp",outcome="tool_error"}', values: 0+600x30}
      - {series: 'tollgate_calls_total{kind="mcp",outcome="failed"}', values: 0+6x30}
      - {series: 'tollgate_actor_restarts_total{role="ledger"}', values: 1+0x30}
      - {series: 'tollgate_queue_refusals_total{queue="ledger"}', values: 9+0x30}
      - {series: 'tollgate_journal_sync_seconds_bucket{le="0.001"}', values: 0+600x30}
      - {series: 'tollgate_journal_sync_seconds_bucket{le="+Inf"}', values: 0+600x30}
      - {series: tollgate_spans_lost_total, values: 0+0x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}

  - name: each fault raises its alert, also a counter's first event
    interval: 1m
    input_series:
      - {series: 'up{job="tollgate"}', values: 0+0x30}
      - {series: 'tollgate_calls_total{kind="mcp",outcome="ok"}', values: 0+600x30}
      - {series: 'tollgate_calls_total{kind="mcp",outcome="failed"}', values: 0+60x30}
      - {series: 'tollgate_calls_total{kind="mcp",outcome="ambiguous"}', values: _x25 1+0x5}
      - {series: 'tollgate_actor_restarts_total{role="ledger"}', values: _x25 1+0x5}
      - {series: 'tollgate_queue_refusals_total{queue="ledger"}', values: 0+9x30}
      - {series: 'tollgate_journal_sync_seconds_bucket{le="0.1"}', values: 0+500x30}
      - {series: 'tollgate_journal_sync_seconds_bucket{le="0.5"}', values: 0+600x30}
      - {series: 'tollgate_journal_sync_seconds_bucket{le="+Inf"}', values: 0+600x30}
      - {series: tollgate_spans_lost_total, values: 0+50x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="TollgateNodeDown"}', value: 1}
          - {labels: '{alertname="TollgateCallsFailing"}', value: 1}
          - {labels: '{alertname="TollgateAmbiguousCalls"}', value: 1}
          - {labels: '{alertname="TollgateRoleRestarted"}', value: 1}
          - {labels: '{alertname="TollgateQueueFull"}', value: 1}
          - {labels: '{alertname="TollgateJournalSlow"}', value: 1}
          - {labels: '{alertname="TollgateSpansLost"}', value: 1}
