# promtool test rules deploy/monitoring/alerts_test.yaml
# Each group named "quiet" comes near its rule and must not fire it.
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: backlog is summed over workers, without paused partitions or other namespaces
    interval: 1m
    input_series:
      - {series: 'keyrail_partition_runnable_records{group="g", topic="t", partition="0", instance="a"}', values: 6000x10}
      - {series: 'keyrail_partition_runnable_records{group="g", topic="t", partition="1", instance="b"}', values: 6000x10}
      - {series: 'keyrail_partition_paused{group="g", topic="t", partition="0", instance="a"}', values: 0x10}
      - {series: 'keyrail_partition_runnable_records{group="quiet", topic="t", partition="0"}', values: 50000x10}
      - {series: 'keyrail_partition_paused{group="quiet", topic="t", partition="0"}', values: 1x10}
      - {series: 'keyrail_partition_runnable_records{namespace="live", group="quiet", topic="t"}', values: 6000x10}
      - {series: 'keyrail_partition_runnable_records{namespace="staging", group="quiet", topic="t"}', values: 6000x10}
    alert_rule_test:
      - {alertname: KeyrailBacklog, eval_time: 4m}
      - alertname: KeyrailBacklog
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, group: g, topic: t}
            exp_annotations: {summary: g has 12k records of t ready to run, runbook: "docs/alerts.md#keyrailbacklog"}

  # Scrapes are 90 s apart, so two evaluations in three see an old sample.
  - name: delay is measured at the scrape
    interval: 90s
    input_series:
      - {series: 'keyrail_partition_oldest_runnable_timestamp_seconds{group="g", topic="t"}', values: -6+90x10}
      - {series: 'keyrail_partition_oldest_runnable_timestamp_seconds{group="quiet", topic="t"}', values: -4+90x10}
      - {series: 'keyrail_partition_oldest_runnable_timestamp_seconds{group="quiet", topic="paused"}', values: 0x10}
      - {series: 'keyrail_partition_paused{group="quiet", topic="paused"}', values: 1x10}
    alert_rule_test:
      - {alertname: KeyrailDelayed, eval_time: 1m}
      - alertname: KeyrailDelayed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, group: g, topic: t}
            exp_annotations: {summary: g is 6s behind on t, runbook: "docs/alerts.md#keyraildelayed"}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="KeyrailDelayed", group="quiet"}', eval_time: 5m}

  - name: a record is stuck only once it has outlasted the default retries
    interval: 1m
    input_series:
      - {series: 'keyrail_partition_oldest_unfinished_timestamp_seconds{group="g", topic="t"}', values: 0x40}
      - {series: 'keyrail_partition_oldest_unfinished_timestamp_seconds{group="quiet", topic="t"}', values: -400+60x40}
      - {series: 'keyrail_partition_oldest_unfinished_timestamp_seconds{group="quiet", topic="paused"}', values: 0x40}
      - {series: 'keyrail_partition_paused{group="quiet", topic="paused"}', values: 1x40}
    alert_rule_test:
      - {alertname: KeyrailRecordStuck, eval_time: 35m}
      - alertname: KeyrailRecordStuck
        eval_time: 36m
        exp_alerts:
          - exp_labels: {severity: warning, group: g, topic: t}
            exp_annotations: {summary: g has a record of t that is unfinished after 36m 0s, runbook: "docs/alerts.md#keyrailrecordstuck"}

  - name: dead letters count when they are new, also before a worker's first scrape
    interval: 1m
    input_series:
      - {series: 'keyrail_records_total{group="g", topic="t", outcome="dead_lettered"}', values: 4x30 5x30}
      - {series: 'keyrail_records_total{group="started", topic="t", outcome="dead_lettered"}', values: _x30 3x30}
      - {series: 'keyrail_records_total{group="quiet", topic="t", outcome="dead_lettered"}', values: 7x19 stale 7x40}
      - {series: 'keyrail_records_total{group="quiet", topic="t", outcome="retried"}', values: 0+9x60}
    alert_rule_test:
      - {alertname: KeyrailDeadLetters, eval_time: 29m}
      - alertname: KeyrailDeadLetters
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, group: g, topic: t}
            exp_annotations: {summary: g dead-lettered about 1 of t in 15 minutes, runbook: "docs/alerts.md#keyraildeadletters"}
          - exp_labels: {severity: warning, group: started, topic: t}
            exp_annotations: {summary: started dead-lettered about 3 of t in 15 minutes, runbook: "docs/alerts.md#keyraildeadletters"}
      - {alertname: KeyrailDeadLetters, eval_time: 50m}

  - name: expired records count likewise
    interval: 1m
    input_series:
      - {series: 'keyrail_expired_offsets_total{group="g", topic="t"}', values: 0x70 9x90}
      - {series: 'keyrail_expired_offsets_total{group="started", topic="t"}', values: _x70 9x90}
      - {series: 'keyrail_expired_offsets_total{group="quiet", topic="t"}', values: 9x160}
    alert_rule_test:
      - alertname: KeyrailRecordsExpired
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: critical, group: g, topic: t}
            exp_annotations: {summary: Kafka deleted records of t before g handled them, runbook: "docs/alerts.md#keyrailrecordsexpired"}
          - exp_labels: {severity: critical, group: started, topic: t}
            exp_annotations: {summary: Kafka deleted records of t before started handled them, runbook: "docs/alerts.md#keyrailrecordsexpired"}
      - {alertname: KeyrailRecordsExpired, eval_time: 140m}

  - name: a halt stays one alert while its partition changes workers
    interval: 1m
    input_series:
      - {series: 'keyrail_partition_halted{group="g", topic="t", partition="3", instance="a"}', values: 1 1 stale}
      - {series: 'keyrail_partition_halted{group="g", topic="t", partition="3", instance="b"}', values: _ _ 1 0}
      - {series: 'keyrail_partition_halted{group="quiet", topic="t", partition="0"}', values: 0 0 1 0}
    alert_rule_test:
      - alertname: KeyrailPartitionHalted
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, group: g, topic: t, partition: "3"}
            exp_annotations: {summary: g has halted partition 3 of t, runbook: "docs/alerts.md#keyrailpartitionhalted"}
      - {alertname: KeyrailPartitionHalted, eval_time: 3m}

  - name: states fire once they have lasted
    interval: 1m
    input_series:
      - {series: 'keyrail_fuse_blown{group="g", topic="t"}', values: 0 1}
      - {series: 'keyrail_outage{group="g", topic="t"}', values: 1x5}
      - {series: 'keyrail_outage{group="quiet", topic="t"}', values: 1 1 0 1 1 1}
      - {series: 'keyrail_partition_parked_keys{group="g", topic="t", partition="0"}', values: 1x15}
      - {series: 'keyrail_partition_parked_keys{group="g", topic="t", partition="1"}', values: 2x15}
      - {series: 'keyrail_partition_parked_keys{group="quiet", topic="t", partition="0"}', values: 1x10 0x5}
      - {series: 'keyrail_partition_paused{group="g", topic="t"}', values: 1x60}
      - {series: 'keyrail_partition_paused{group="quiet", topic="t"}', values: 0x10 1x50}
    alert_rule_test:
      - {alertname: KeyrailFuseBlown, eval_time: 0m}
      - alertname: KeyrailFuseBlown
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, group: g, topic: t}
            exp_annotations: {summary: g has stopped calling for t after too many dead letters, runbook: "docs/alerts.md#keyrailfuseblown"}
      - alertname: KeyrailOutage
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, group: g, topic: t}
            exp_annotations: {summary: g finds the dependency of t down, runbook: "docs/alerts.md#keyrailoutage"}
      - alertname: KeyrailKeysParked
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, group: g, topic: t}
            exp_annotations: {summary: "g has keys of t parked behind dead letters: 3", runbook: "docs/alerts.md#keyrailkeysparked"}
      - alertname: KeyrailLeftPaused
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, group: g, topic: t}
            exp_annotations: {summary: g has had t paused for an hour, runbook: "docs/alerts.md#keyrailleftpaused"}

  - name: checkpoints are failing only where none succeeds
    interval: 1m
    input_series:
      - {series: 'keyrail_checkpoints_total{group="g", instance="a", result="failed"}', values: 0+9x10}
      - {series: 'keyrail_checkpoints_total{group="g", instance="a", result="ok"}', values: 50x10}
      - {series: 'keyrail_checkpoints_total{group="g", instance="flaky", result="failed"}', values: 0+9x10}
      - {series: 'keyrail_checkpoints_total{group="g", instance="flaky", result="ok"}', values: 0+1x10}
      - {series: 'keyrail_checkpoints_total{group="g", instance="idle", result="failed"}', values: 2x10}
      - {series: 'keyrail_checkpoints_total{group="g", instance="idle", result="ok"}', values: 50x10}
    alert_rule_test:
      - alertname: KeyrailCheckpointsFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, group: g, instance: a, result: failed}
            exp_annotations: {summary: a of g cannot commit its progress, runbook: "docs/alerts.md#keyrailcheckpointsfailing"}

  - name: partitions that are handed over, or lost once, are no alarm
    interval: 1m
    input_series:
      - {series: 'keyrail_rebalances_total{group="g", event="lost"}', values: 0x9 2x9 4x10}
      - {series: 'keyrail_rebalances_total{group="quiet", event="lost"}', values: 0x9 1x20}
      - {series: 'keyrail_rebalances_total{group="quiet", event="revoked"}', values: 0+1x30}
    alert_rule_test:
      - alertname: KeyrailLosingPartitions
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, group: g}
            exp_annotations: {summary: Workers of g keep being dropped from the group, runbook: "docs/alerts.md#keyraillosingpartitions"}

  - name: a group is missed when its last worker is gone or out, not when workers are replaced
    interval: 1m
    input_series:
      - {series: 'keyrail_joined{group="gone", instance="a"}', values: 1 1 stale}
      - {series: 'keyrail_joined{group="out", instance="a"}', values: 1 1 0x20}
      - {series: 'keyrail_joined{group="quiet", instance="old"}', values: 1 1 stale}
      - {series: 'keyrail_joined{group="quiet", instance="new"}', values: _ _ 0 1x20}
    alert_rule_test:
      - {alertname: KeyrailNoWorkers, eval_time: 6m}
      - alertname: KeyrailNoWorkers
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, group: gone}
            exp_annotations: {summary: No worker is a member of gone, runbook: "docs/alerts.md#keyrailnoworkers"}
          - exp_labels: {severity: critical, group: out}
            exp_annotations: {summary: No worker is a member of out, runbook: "docs/alerts.md#keyrailnoworkers"}
      - {alertname: KeyrailWorkerNotJoined, eval_time: 11m}
      - alertname: KeyrailWorkerNotJoined
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, group: out, instance: a}
            exp_annotations: {summary: a is not a member of out, runbook: "docs/alerts.md#keyrailworkernotjoined"}
