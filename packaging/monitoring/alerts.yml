# Prometheus's alerting rules for Paddock. They take the servers with one `job` label for one ensemble, and
# know a server by paddock_info, so they need no particular job name.
groups:
  - name: paddock
    rules:
      - alert: PaddockServerDown
        expr: up == 0 and on (job, instance) last_over_time(paddock_info[1d])
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer Prometheus."
          description: The ensemble can stand one failure fewer. Look at the server's log.

      - alert: PaddockNoQuorum
        expr: paddock_has_quorum == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has no quorum, and takes no writes."
          description: "`paddock status --all` shows which servers are missing."

      - alert: PaddockVoterMissing
        expr: synced_followers < quorum_size - 1 and on (job, instance) paddock_info
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The leader {{ $labels.instance }} has only {{ $value }} followers that have caught up."
          description: A voter is down, cut off or behind.

      - alert: PaddockLeaderKeepsChanging
        expr: increase(looking_count[10m]) > 3 and on (job, instance) paddock_info
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps losing its leader."
          description: Look at the network and at the disks. Distant servers need a higher electionTimeoutMs.

      - alert: PaddockDataDiffers
        expr: digest_mismatches_count > 0 and on (job, instance) paddock_info
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} met a server with other data at the same log entry."
          description: >-
            The one that differs from the majority sets its data aside. Unless disks were put back from copies,
            keep that data and report it.

      - alert: PaddockSlowDisk
        expr: histogram_quantile(0.99, rate(paddock_fsync_duration_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Syncs of the log take up to {{ $value | humanizeDuration }} on {{ $labels.instance }}."
          description: Every write waits for them. Give dataLogDir a disk that nothing else keeps busy.

      - alert: PaddockDiskFilling
        expr: paddock_disk_free_bytes / paddock_disk_capacity_bytes < 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.folder }} disk of {{ $labels.instance }} has {{ $value | humanizePercentage }} left."
          description: A server that cannot write its log stops.

      - alert: PaddockFewDescriptorsLeft
        expr: open_file_descriptor_count / max_file_descriptor_count > 0.8 and on (job, instance) paddock_info
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its file descriptors."
          description: Clients will soon be turned away. Raise the limit, or look for a client that leaks connections.

      - alert: PaddockSequenceNumbersRunningOut
        expr: paddock_highest_sequence_number > 1.5e9
        labels: {severity: warning}
        annotations:
          summary: "A parent has used {{ $value | humanize }} of its 2147483647 sequence numbers."
          description: >-
            Curator's and kazoo's locks on it will fail. The server's log names it. Delete it and make it again
            while it is idle.

      - alert: PaddockQuotaRefusesWrites
        expr: increase(quota_exceeded_error_per_namespace[10m]) > 0 and on (job, instance) paddock_info
        labels: {severity: warning}
        annotations:
          summary: "A hard quota under /{{ $labels.key }} refuses writes."
          description: The server's log names the quota, the count and the limit.

      - alert: PaddockCertificateExpiring
        expr: paddock_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.use }} certificate of {{ $labels.instance }} has {{ $value | humanizeDuration }} left."
          description: Replace the key store, and send SIGHUP.

      - alert: PaddockBackupOverdue
        expr: time() - max by (job) (paddock_last_backup_timestamp_seconds) > 2 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The ensemble {{ $labels.job }} has had no backup for two days."
          description: "Enable paddock-backup.timer, or see `journalctl -u paddock-backup` for why it fails."

      - alert: PaddockLagsBehindApache
        expr: paddock_follow_lag_ms > 10000 and paddock_following == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is far behind the ZooKeeper that it follows, or has no link to it."
          description: Its clients cannot write. The server's log says why.

      - alert: PaddockDiffersFromApache
        expr: paddock_follow_differences_total > 0 and paddock_following == 1
        labels: {severity: warning}
        annotations:
          summary: "The tree of {{ $labels.instance }} differs from that of the ZooKeeper that it follows."
          description: The server's log names the transaction. Report it, and do not cut over.

      - alert: PaddockLogDropsLines
        expr: increase(paddock_log_dropped_lines_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The log of {{ $labels.instance }} is blocked, or its disk is full."
          description: The audit lines that it missed are in dataDir, in unwritten.log or unwritten-audit.log.
