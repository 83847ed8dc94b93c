# For `promtool test rules`. A value is given for each minute.
rule_files: [alerts.yml]

tests:
  - name: missing blocks count only on an active that has had its reports
    interval: 1m
    input_series:
      - { series: 'staddle_namenode_serving{job="staddle", instance="nn1"}', values: 1x20 }
      - { series: 'staddle_namenode_safe_mode{job="staddle", instance="nn1", reason="starting"}', values: 1x5 0x15 }
      - { series: 'staddle_namenode_missing_blocks{job="staddle", instance="nn1"}', values: 900x5 0x4 2x10 }
      - { series: 'staddle_namenode_serving{job="staddle", instance="nn2"}', values: 0x20 }
      - { series: 'staddle_namenode_missing_blocks{job="staddle", instance="nn2"}', values: 50x20 }
    alert_rule_test:
      - { eval_time: 4m, alertname: StaddleBlocksMissing, exp_alerts: [] }
      - { eval_time: 9m, alertname: StaddleBlocksMissing, exp_alerts: [] }
      - eval_time: 15m
        alertname: StaddleBlocksMissing
        exp_alerts:
          - exp_labels: { job: staddle, severity: critical }
            exp_annotations: { summary: "2 blocks have no good replica. Run: staddle fsck / -list-corruptfileblocks" }

  - name: a failover neither raises an alert nor restarts one
    interval: 1m
    input_series:
      - { series: 'up{job="staddle", instance="nn1"}', values: 1x70 }
      - { series: 'staddle_namenode_serving{job="staddle", instance="nn1"}', values: 1x5 0x65 }
      - { series: 'staddle_namenode_serving{job="staddle", instance="nn2"}', values: 0x5 1x65 }
      - { series: 'staddle_namenode_endangered_blocks{job="staddle", instance="nn1"}', values: 3x70 }
      - { series: 'staddle_namenode_endangered_blocks{job="staddle", instance="nn2"}', values: 3x70 }
      - { series: 'staddle_namenode_under_replicated_blocks{job="staddle", instance="nn2"}', values: 7x70 }
      - { series: 'staddle_namenode_epoch{job="staddle", instance="nn1"}', values: 1x5 2x65 }
    alert_rule_test:
      - { eval_time: 7m, alertname: StaddleNotServing, exp_alerts: [] }
      - { eval_time: 7m, alertname: StaddleFailoversFrequent, exp_alerts: [] }
      - eval_time: 11m
        alertname: StaddleBlocksEndangered
        exp_alerts:
          - exp_labels: { job: staddle, severity: critical }
            exp_annotations: { summary: "3 blocks have at most one replica in service." }
      - { eval_time: 30m, alertname: StaddleBlocksUnderReplicated, exp_alerts: [] }
      - eval_time: 69m
        alertname: StaddleBlocksUnderReplicated
        exp_alerts:
          - exp_labels: { job: staddle, severity: warning }
            exp_annotations: { summary: "7 blocks have fewer replicas than their files ask for." }

  - name: every NameNode is gone
    interval: 1m
    input_series:
      - { series: 'up{job="staddle", instance="nn1"}', values: 1x2 0x10 }
      - { series: 'staddle_namenode_serving{job="staddle", instance="nn1"}', values: 1x2 stale }
    alert_rule_test:
      - { eval_time: 2m, alertname: StaddleNotServing, exp_alerts: [] }
      - eval_time: 5m
        alertname: StaddleNotServing
        exp_alerts:
          - exp_labels: { job: staddle, severity: critical }
            exp_annotations: { summary: "No NameNode is serving." }
      - eval_time: 9m
        alertname: StaddleDaemonDown
        exp_alerts:
          - exp_labels: { job: staddle, severity: warning, instance: nn1 }
            exp_annotations: { summary: "nn1 does not answer." }

  - name: DataNodes that may be turned off are not missed
    interval: 1m
    input_series:
      - { series: 'staddle_namenode_serving{job="staddle", instance="nn1"}', values: 1x20 }
      - { series: 'staddle_namenode_datanodes{job="staddle", instance="nn1", contact="heard", duty="in_service"}', values: 9x20 }
      - { series: 'staddle_namenode_datanodes{job="staddle", instance="nn1", contact="dead", duty="in_maintenance"}', values: 4x20 }
      - { series: 'staddle_namenode_datanodes{job="staddle", instance="nn1", contact="silent", duty="in_service"}', values: 0x9 2x10 }
    alert_rule_test:
      - { eval_time: 9m, alertname: StaddleDataNodesDown, exp_alerts: [] }
      - eval_time: 16m
        alertname: StaddleDataNodesDown
        exp_alerts:
          - exp_labels: { job: staddle, severity: warning }
            exp_annotations: { summary: "2 DataNodes are silent or dead." }

  - name: disks fill and fail
    interval: 1m
    input_series:
      - { series: 'staddle_namenode_serving{job="staddle", instance="nn1"}', values: 1x20 }
      - { series: 'staddle_namenode_writable{job="staddle", instance="nn1"}', values: 0x20 }
      - { series: 'staddle_namenode_capacity_bytes{job="staddle", instance="nn1"}', values: 100x20 }
      - { series: 'staddle_namenode_remaining_bytes{job="staddle", instance="nn1"}', values: 4x20 }
      - { series: 'staddle_namenode_disk_failed{job="staddle", instance="nn1"}', values: 1x20 }
      - { series: 'staddle_journalnode_disk_nearly_full{job="staddle", instance="jn1"}', values: 1x20 }
      - { series: 'staddle_datanode_failed_volumes{job="staddle", instance="dn1"}', values: 1x20 }
      - { series: 'staddle_ready{job="staddle", instance="jn1"}', values: 0x20 }
    alert_rule_test:
      - { eval_time: 5m, alertname: StaddleReadOnly, exp_alerts: [] }
      - eval_time: 16m
        alertname: StaddleReadOnly
        exp_alerts:
          - exp_labels: { job: staddle, severity: critical }
            exp_annotations: { summary: "The active refuses changes. Its /status says why." }
      - eval_time: 16m
        alertname: StaddleSpaceLow
        exp_alerts:
          - exp_labels: { job: staddle, severity: warning }
            exp_annotations: { summary: "4% of the DataNodes' space is free." }
      - eval_time: 2m
        alertname: StaddleNameNodeDiskFailed
        exp_alerts:
          - exp_labels: { job: staddle, severity: warning, instance: nn1 }
            exp_annotations: { summary: "The directory of nn1 is full or has failed." }
      - eval_time: 1m
        alertname: StaddleJournalDiskFull
        exp_alerts:
          - exp_labels: { job: staddle, severity: critical, instance: jn1 }
            exp_annotations: { summary: "The disk of jn1 is nearly full. Writes stop when a majority is." }
      - eval_time: 1m
        alertname: StaddleVolumeFailed
        exp_alerts:
          - exp_labels: { job: staddle, severity: warning, instance: dn1 }
            exp_annotations: { summary: "dn1 has lost a data directory. Its /status names it." }
      - eval_time: 16m
        alertname: StaddleDaemonNotReady
        exp_alerts:
          - exp_labels: { job: staddle, severity: warning, instance: jn1 }
            exp_annotations: { summary: "jn1 is not ready. Its /ready says why." }

  - name: the next failover is in doubt
    interval: 1m
    input_series:
      - { series: 'staddle_namenode_journalnode_sound{job="staddle", instance="nn1", journalnode="a"}', values: 1x10 }
      - { series: 'staddle_namenode_journalnode_sound{job="staddle", instance="nn1", journalnode="b"}', values: 0x10 }
      - { series: 'staddle_namenode_journalnode_lag_records{job="staddle", instance="nn1", journalnode="a"}', values: 200000x10 }
      - { series: 'staddle_namenode_lag_edits{job="staddle", instance="nn1"}', values: 600000x10 }
      - { series: 'staddle_namenode_unwatched{job="staddle", instance="nn1"}', values: 1x10 }
      - { series: 'staddle_namenode_state{job="staddle", instance="nn1", state="standby"}', values: 1x10 }
      - { series: 'staddle_namenode_unwatched{job="staddle", instance="nn3"}', values: 1x10 }
      - { series: 'staddle_namenode_state{job="staddle", instance="nn3", state="observer"}', values: 1x10 }
      - { series: 'staddle_namenode_epoch{job="staddle", instance="nn1"}', values: 1+1x10 }
    alert_rule_test:
      - eval_time: 6m
        alertname: StaddleJournalNodeUnsound
        exp_alerts:
          - exp_labels: { job: staddle, severity: warning, journalnode: b }
            exp_annotations: { summary: "JournalNode b is down, damaged or not a member." }
      - eval_time: 6m
        alertname: StaddleJournalNodeBehind
        exp_alerts:
          - exp_labels: { job: staddle, severity: warning, journalnode: a }
            exp_annotations: { summary: "JournalNode a is 200000 records behind." }
      - eval_time: 6m
        alertname: StaddleStandbyBehind
        exp_alerts:
          - exp_labels: { job: staddle, severity: warning, instance: nn1 }
            exp_annotations: { summary: "nn1 is 600000 edits behind." }
      - eval_time: 6m
        alertname: StaddleNameNodeUnwatched
        exp_alerts:
          - exp_labels: { job: staddle, severity: warning, instance: nn1 }
            exp_annotations: { summary: "No ZKFC is watching nn1." }
      - eval_time: 6m
        alertname: StaddleFailoversFrequent
        exp_alerts:
          - exp_labels: { job: staddle, severity: warning }
            exp_annotations: { summary: "The active has changed 6 times in half an hour." }

  - name: an old image is overdue only if edits follow it
    interval: 1m
    input_series:
      - { series: 'staddle_namenode_checkpoint_timestamp_seconds{job="staddle", instance="nn1"}', values: 0x300 }
      - { series: 'staddle_namenode_edits_since_checkpoint{job="staddle", instance="nn1"}', values: 0x240 5x60 }
    alert_rule_test:
      - { eval_time: 235m, alertname: StaddleCheckpointOverdue, exp_alerts: [] }
      - eval_time: 280m
        alertname: StaddleCheckpointOverdue
        exp_alerts:
          - exp_labels: { job: staddle, severity: warning, instance: nn1 }
            exp_annotations: { summary: "nn1 has had no new image for three hours, and the journal grows." }

  - name: the namespace is older than the replicas
    interval: 1m
    input_series:
      - { series: 'staddle_namenode_serving{job="staddle", instance="nn1"}', values: 1x10 }
      - { series: 'staddle_namenode_future_replicas{job="staddle", instance="nn1"}', values: 6x10 }
    alert_rule_test:
      - eval_time: 7m
        alertname: StaddleReplicasFromTheFuture
        exp_alerts:
          - exp_labels: { job: staddle, severity: warning }
            exp_annotations: { summary: "6 replicas are newer than the namespace." }
