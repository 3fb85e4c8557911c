# Example rules for nodes that run with --metrics-listen, scraped under the job name "epochcast".
groups:
  - name: epochcast
    rules:
      - alert: EpochcastNodeDown
        expr: up{job="epochcast"} == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: EpochcastNodeNotReady
        expr: epochcast_ready == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot take a broadcast. `epochcast status` there says why."

      - alert: EpochcastUnavailable
        expr: max without (instance) (epochcast_ready) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: No node can take a broadcast.

      - alert: EpochcastNoLeader
        expr: max without (instance) (epochcast_has_leader) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: No node knows of a leader.

      - alert: EpochcastLeaderFlapping
        expr: max without (instance) (increase(epochcast_leader_changes_total[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: The leader keeps changing. Look for pauses or packet loss, or raise --lease.

      - alert: EpochcastPeerUnreachable
        expr: epochcast_peer_reachable == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} and {{ $labels.member }} do not hear each other."

      - alert: EpochcastPeerRefused
        expr: increase(epochcast_refused_links_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses a peer. Its log says why."

      # A fifth of the default --lease. Raise both for members that are far apart.
      - alert: EpochcastSlowLink
        expr: quantile_over_time(0.5, epochcast_peer_round_trip_seconds[5m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A round trip from {{ $labels.instance }} to {{ $labels.member }} takes over 100 ms. Look at the network, and for a CPU quota."

      - alert: EpochcastMemberLagging
        expr: max without (instance) (epochcast_member_lag_bytes) > 64 * 2^20
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.member }} stays more than 64 MiB behind."

      - alert: EpochcastSlowDisk
        expr: histogram_quantile(0.99, rate(epochcast_sync_duration_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of the syncs on {{ $labels.instance }} take more than 100 ms."

      - alert: EpochcastDiskFilling
        expr: epochcast_disk_free_bytes < 2^30 or predict_linear(epochcast_disk_free_bytes[1h], 6 * 3600) < 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is running out of disk. Free some, trim, or set --retain-bytes."

      - alert: EpochcastAtMemoryBudget
        expr: epochcast_memory_bytes > 0.8 * epochcast_memory_limit_bytes or increase(epochcast_evictions_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is at its memory budget. Look for clients that do not read, or raise --memory."

      - alert: EpochcastOutOfFiles
        expr: >
          epochcast_open_files > 0.8 * epochcast_open_files_limit
          or epochcast_connections > 0.8 * epochcast_connections_limit
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} will soon refuse connections. Look for a leak in a client, or raise its file limit."

      - alert: EpochcastCertificateExpiring
        expr: epochcast_certificate_remaining_seconds / 86400 < 14
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} has {{ $value | printf "%.0f" }} days until its certificate, or its CA, expires.'

      - alert: EpochcastAccessFileRefused
        expr: epochcast_access_file_refused == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use its access file, so older rights are in force. Its log says why."

      - alert: EpochcastDataLoss
        expr: increase(epochcast_refusals_total{code="DATA_LOSS"}[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} met damaged data, or a cursor from beyond a restored backup."

      - alert: EpochcastOrderStuck
        expr: min_over_time(epochcast_unordered_bytes[1m]) > 0 and changes(epochcast_order_index[1m]) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Messages on {{ $labels.instance }} get no place in the order, so its subscribers wait. See `epochcast status`."

      # A trim also cuts the margin at once, so the cursor must be in the older half of what is kept, too.
      - alert: EpochcastCursorAboutToBePassed
        expr: >
          epochcast_cursor_margin_messages >= 0
          and epochcast_cursor_lag_messages > epochcast_cursor_margin_messages
          and predict_linear(epochcast_cursor_margin_messages[30m], 3600) < 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Retention on {{ $labels.instance }} will pass the cursor {{ $labels.name }} within an hour. See to its reader, or keep more."

      - alert: EpochcastCursorPassed
        expr: epochcast_passed_cursors > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has dropped messages that a named cursor had yet to read. See `epochcast cursors`."
