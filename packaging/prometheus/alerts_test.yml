# For `promtool test rules`: which alerts fire on a healthy, a degraded and a dead cluster.
rule_files: [alerts.yml]

tests:
  - name: a busy cluster that changes its leader once
    interval: 1m
    input_series:
      - {series: 'up{job="epochcast", instance="a"}', values: 1x30}
      - {series: 'epochcast_ready{instance="a"}', values: 1x30}
      - {series: 'epochcast_has_leader{instance="a"}', values: 1x28 0 1}
      - {series: 'epochcast_leader_changes_total{instance="a"}', values: 1x29 2}
      - {series: 'epochcast_peer_reachable{instance="a", member="n2"}', values: 1x28 0 0}
      - {series: 'epochcast_peer_round_trip_seconds{instance="a", member="n3"}', values: 0.001x15 2 0.001x13}
      - {series: 'epochcast_refused_links_total{instance="a"}', values: 3x30}
      - {series: 'epochcast_member_lag_bytes{instance="a", member="n2"}', values: 1e6x30}
      - {series: 'epochcast_sync_duration_seconds_bucket{instance="a", le="0.01"}', values: 0+999x30}
      - {series: 'epochcast_sync_duration_seconds_bucket{instance="a", le="1"}', values: 0+1000x30}
      - {series: 'epochcast_sync_duration_seconds_bucket{instance="a", le="+Inf"}', values: 0+1000x30}
      - {series: 'epochcast_disk_free_bytes{instance="a"}', values: 1e11-1e6x30}
      - {series: 'epochcast_memory_bytes{instance="a"}', values: 2e8x30}
      - {series: 'epochcast_memory_limit_bytes{instance="a"}', values: 5e8x30}
      - {series: 'epochcast_evictions_total{instance="a"}', values: 7x30}
      - {series: 'epochcast_open_files{instance="a"}', values: 200x30}
      - {series: 'epochcast_open_files_limit{instance="a"}', values: 1024x30}
      - {series: 'epochcast_connections{instance="a"}', values: 100x30}
      - {series: 'epochcast_connections_limit{instance="a"}', values: 320x30}
      - {series: 'epochcast_certificate_remaining_seconds{instance="a"}', values: 3e7-60x30}
      - {series: 'epochcast_access_file_refused{instance="a"}', values: 0x29 1}
      - {series: 'epochcast_refusals_total{instance="a", code="DATA_LOSS"}', values: 0x30}
      - {series: 'epochcast_refusals_total{instance="a", code="UNAVAILABLE"}', values: 0+1x30}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 30m
        exp_samples: []

  - name: one node in trouble, and the cluster still serving
    interval: 1m
    input_series:
      - {series: 'up{job="epochcast", instance="c"}', values: 0x30}
      - {series: 'epochcast_ready{instance="a"}', values: 1x30}
      - {series: 'epochcast_ready{instance="b"}', values: 0x30}
      - {series: 'epochcast_has_leader{instance="a"}', values: 1x30}
      - {series: 'epochcast_has_leader{instance="b"}', values: 0x30}
      - {series: 'epochcast_leader_changes_total{instance="a"}', values: 0+1x30}
      - {series: 'epochcast_peer_reachable{instance="a", member="n2"}', values: 0x30}
      - {series: 'epochcast_refused_links_total{instance="a"}', values: 0+1x30}
      - {series: 'epochcast_member_lag_bytes{instance="a", member="n2"}', values: 1e9x30}
      - {series: 'epochcast_peer_round_trip_seconds{instance="a", member="n3"}', values: 0.2x30}
      - {series: 'epochcast_sync_duration_seconds_bucket{instance="b", le="0.01"}', values: 0+900x30}
      - {series: 'epochcast_sync_duration_seconds_bucket{instance="b", le="1"}', values: 0+1000x30}
      - {series: 'epochcast_sync_duration_seconds_bucket{instance="b", le="+Inf"}', values: 0+1000x30}
      - {series: 'epochcast_disk_free_bytes{instance="b"}', values: 1e11-1e9x30}
      - {series: 'epochcast_memory_bytes{instance="b"}', values: 4.2e8x30}
      - {series: 'epochcast_memory_limit_bytes{instance="b"}', values: 5e8x30}
      - {series: 'epochcast_evictions_total{instance="b"}', values: 0+9x30}
      - {series: 'epochcast_open_files{instance="b"}', values: 400x30}
      - {series: 'epochcast_open_files_limit{instance="b"}', values: 1024x30}
      - {series: 'epochcast_connections{instance="b"}', values: 320x30}
      - {series: 'epochcast_connections_limit{instance="b"}', values: 320x30}
      - {series: 'epochcast_certificate_remaining_seconds{instance="b"}', values: 1e6-60x30}
      - {series: 'epochcast_access_file_refused{instance="b"}', values: 1x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="EpochcastAccessFileRefused"}', value: 1}
          - {labels: '{alertname="EpochcastAtMemoryBudget"}', value: 1}
          - {labels: '{alertname="EpochcastCertificateExpiring"}', value: 1}
          - {labels: '{alertname="EpochcastDiskFilling"}', value: 1}
          - {labels: '{alertname="EpochcastLeaderFlapping"}', value: 1}
          - {labels: '{alertname="EpochcastMemberLagging"}', value: 1}
          - {labels: '{alertname="EpochcastNodeDown"}', value: 1}
          - {labels: '{alertname="EpochcastNodeNotReady"}', value: 1}
          - {labels: '{alertname="EpochcastOutOfFiles"}', value: 1}
          - {labels: '{alertname="EpochcastPeerRefused"}', value: 1}
          - {labels: '{alertname="EpochcastPeerUnreachable"}', value: 1}
          - {labels: '{alertname="EpochcastSlowDisk"}', value: 1}
          - {labels: '{alertname="EpochcastSlowLink"}', value: 1}

  - name: no majority, and damaged data
    interval: 1m
    input_series:
      - {series: 'epochcast_ready{instance="a"}', values: 0x5}
      - {series: 'epochcast_has_leader{instance="a"}', values: 0x5}
      - {series: 'epochcast_refusals_total{instance="a", code="DATA_LOSS"}', values: 0x4 1}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing", severity="critical"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="EpochcastDataLoss"}', value: 1}
          - {labels: '{alertname="EpochcastNoLeader"}', value: 1}
          - {labels: '{alertname="EpochcastUnavailable"}', value: 1}

  - name: an order that is busy, one that is idle and one that is stuck
    interval: 15s
    input_series:
      - {series: 'epochcast_unordered_bytes{instance="busy"}', values: 5000x20}
      - {series: 'epochcast_order_index{instance="busy"}', values: 0+100x20}
      - {series: 'epochcast_unordered_bytes{instance="idle"}', values: 0x19 80}
      - {series: 'epochcast_order_index{instance="idle"}', values: 7x20}
      - {series: 'epochcast_unordered_bytes{instance="stuck"}', values: 0x4 80x15}
      - {series: 'epochcast_order_index{instance="stuck"}', values: 7x20}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="EpochcastOrderStuck", instance="stuck"}', value: 1}

  - name: named cursors, of which retention nears one and has passed one
    interval: 1m
    input_series:
      - {series: 'epochcast_cursor_lag_messages{instance="a", name="keeps up after a trim"}', values: 3x30}
      - {series: 'epochcast_cursor_margin_messages{instance="a", name="keeps up after a trim"}', values: 9000x20 100x9}
      - {series: 'epochcast_cursor_lag_messages{instance="a", name="nothing is dropped"}', values: 0+100x30}
      - {series: 'epochcast_cursor_margin_messages{instance="a", name="nothing is dropped"}', values: 0x30}
      - {series: 'epochcast_cursor_lag_messages{instance="a", name="stopped"}', values: 0+100x30}
      - {series: 'epochcast_cursor_margin_messages{instance="a", name="stopped"}', values: 4000-100x30}
      - {series: 'epochcast_passed_cursors{instance="a"}', values: 0x30}
      - {series: 'epochcast_cursor_lag_messages{instance="b", name="passed"}', values: 0+100x30}
      - {series: 'epochcast_cursor_margin_messages{instance="b", name="passed"}', values: 2000-100x30}
      - {series: 'epochcast_passed_cursors{instance="b"}', values: 0x20 1x9}
    promql_expr_test:
      - expr: count by (alertname, instance, name) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="EpochcastCursorAboutToBePassed", instance="a", name="stopped"}', value: 1}
          - {labels: '{alertname="EpochcastCursorPassed", instance="b"}', value: 1}
