# Example rules. They expect one scrape job for each cluster, with a name that starts with "staddle".
groups:
  - name: staddle-data
    rules:
      # Only an active that has had its reports knows the state of the blocks.
      - record: instance:staddle_namenode_informed
        expr: (staddle_namenode_serving == 1) unless on (job, instance) (staddle_namenode_safe_mode{reason="starting"} == 1)

      - alert: StaddleBlocksMissing
        expr: max by (job) (staddle_namenode_missing_blocks and instance:staddle_namenode_informed) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} blocks have no good replica. Run: staddle fsck / -list-corruptfileblocks"

      - alert: StaddleBlocksEndangered
        expr: max by (job) (staddle_namenode_endangered_blocks and instance:staddle_namenode_informed) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} blocks have at most one replica in service."

      - alert: StaddleBlocksUnderReplicated
        expr: max by (job) (staddle_namenode_under_replicated_blocks and instance:staddle_namenode_informed) > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} blocks have fewer replicas than their files ask for."

      - alert: StaddleReplicasFromTheFuture
        expr: max by (job) (staddle_namenode_future_replicas and instance:staddle_namenode_informed) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} replicas are newer than the namespace."

      - alert: StaddleDataNodesDown
        expr: >-
          sum by (job) (
            staddle_namenode_datanodes{contact!="heard", duty!~"decommissioned|in_maintenance"}
            and on (job, instance) staddle_namenode_serving == 1
          ) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} DataNodes are silent or dead."

      - alert: StaddleVolumeFailed
        expr: staddle_datanode_failed_volumes > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has lost a data directory. Its /status names it."

      - alert: StaddleSpaceLow
        expr: min by (job) (staddle_namenode_remaining_bytes / staddle_namenode_capacity_bytes and instance:staddle_namenode_informed) < 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the DataNodes' space is free."

  - name: staddle-service
    rules:
      - alert: StaddleNotServing
        expr: count by (job) (up{job=~"staddle.*"}) unless on (job) (staddle_namenode_serving == 1)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "No NameNode is serving."

      - alert: StaddleReadOnly
        expr: max by (job) (staddle_namenode_writable and staddle_namenode_serving == 1) == 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "The active refuses changes. Its /status says why."

      - alert: StaddleDaemonDown
        expr: up{job=~"staddle.*"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: StaddleDaemonNotReady
        expr: staddle_ready == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is not ready. Its /ready says why."

      - alert: StaddleJournalNodeUnsound
        expr: min by (job, journalnode) (staddle_namenode_journalnode_sound) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "JournalNode {{ $labels.journalnode }} is down, damaged or not a member."

      - alert: StaddleJournalNodeBehind
        expr: min by (job, journalnode) (staddle_namenode_journalnode_lag_records) > 100000
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "JournalNode {{ $labels.journalnode }} is {{ $value }} records behind."

      - alert: StaddleJournalDiskFull
        expr: staddle_journalnode_disk_nearly_full == 1
        labels: { severity: critical }
        annotations:
          summary: "The disk of {{ $labels.instance }} is nearly full. Writes stop when a majority is."

      - alert: StaddleStandbyBehind
        expr: staddle_namenode_lag_edits > 500000
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is {{ $value }} edits behind."

      - alert: StaddleNameNodeUnwatched
        expr: staddle_namenode_unwatched == 1 and on (job, instance) staddle_namenode_state{state=~"active|standby"} == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "No ZKFC is watching {{ $labels.instance }}."

      - alert: StaddleNameNodeDiskFailed
        expr: staddle_namenode_disk_failed == 1
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "The directory of {{ $labels.instance }} is full or has failed."

      - alert: StaddleCheckpointOverdue
        expr: time() - staddle_namenode_checkpoint_timestamp_seconds > 3 * 3600 and staddle_namenode_edits_since_checkpoint > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has had no new image for three hours, and the journal grows."

      - alert: StaddleFailoversFrequent
        expr: max by (job) (changes(staddle_namenode_epoch[30m])) > 4
        labels: { severity: warning }
        annotations:
          summary: "The active has changed {{ $value }} times in half an hour."
