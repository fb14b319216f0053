# docs/alerts.md says what to do about each. `namespace` keeps two deployments of
# one group name apart; the rules also work where there is no such label.
groups:
  - name: keyrail
    rules:
      - alert: KeyrailBacklog
        expr: |
          sum by (namespace, group, topic) (
            keyrail_partition_runnable_records unless keyrail_partition_paused == 1
          ) > 10000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} has {{ $value | humanize }} records of {{ $labels.topic }} ready to run"
          runbook: docs/alerts.md#keyrailbacklog

      # The age is taken at the scrape. Against time(), a healthy worker would
      # seem to be up to a scrape interval behind.
      - alert: KeyrailDelayed
        expr: |
          max by (namespace, group, topic) (
            timestamp(keyrail_partition_oldest_runnable_timestamp_seconds)
              - keyrail_partition_oldest_runnable_timestamp_seconds
              unless keyrail_partition_paused == 1
          ) > 5
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} is {{ $value | humanizeDuration }} behind on {{ $labels.topic }}"
          runbook: docs/alerts.md#keyraildelayed

      # Keep the limit above the sum of the route's retry delays.
      - alert: KeyrailRecordStuck
        expr: |
          max by (namespace, group, topic) (
            time() - keyrail_partition_oldest_unfinished_timestamp_seconds
              unless keyrail_partition_paused == 1
          ) > 30 * 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} has a record of {{ $labels.topic }} that is unfinished after {{ $value | humanizeDuration }}"
          runbook: docs/alerts.md#keyrailrecordstuck

      # increase() misses what a new worker counted before its first scrape, so a
      # series that is new counts in full.
      - alert: KeyrailDeadLetters
        expr: |
          sum by (namespace, group, topic) (
            (keyrail_records_total{outcome="dead_lettered"}
              unless last_over_time(keyrail_records_total{outcome="dead_lettered"}[1h] offset 15m))
            or increase(keyrail_records_total{outcome="dead_lettered"}[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.group }} dead-lettered about {{ $value | printf "%.0f" }} of {{ $labels.topic }} in 15 minutes'
          runbook: docs/alerts.md#keyraildeadletters

      - alert: KeyrailKeysParked
        expr: sum by (namespace, group, topic) (keyrail_partition_parked_keys) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} has keys of {{ $labels.topic }} parked behind dead letters: {{ $value }}"
          runbook: docs/alerts.md#keyrailkeysparked

      - alert: KeyrailPartitionHalted
        expr: max by (namespace, group, topic, partition) (keyrail_partition_halted) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.group }} has halted partition {{ $labels.partition }} of {{ $labels.topic }}"
          runbook: docs/alerts.md#keyrailpartitionhalted

      - alert: KeyrailFuseBlown
        expr: max by (namespace, group, topic) (keyrail_fuse_blown) == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.group }} has stopped calling for {{ $labels.topic }} after too many dead letters"
          runbook: docs/alerts.md#keyrailfuseblown

      - alert: KeyrailOutage
        expr: max by (namespace, group, topic) (keyrail_outage) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.group }} finds the dependency of {{ $labels.topic }} down"
          runbook: docs/alerts.md#keyrailoutage

      - alert: KeyrailLeftPaused
        expr: max by (namespace, group, topic) (keyrail_partition_paused) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} has had {{ $labels.topic }} paused for an hour"
          runbook: docs/alerts.md#keyrailleftpaused

      # A worker usually finds this as it starts, so a new series counts in full.
      - alert: KeyrailRecordsExpired
        expr: |
          sum by (namespace, group, topic) (
            (keyrail_expired_offsets_total
              unless last_over_time(keyrail_expired_offsets_total[1h] offset 1h))
            or increase(keyrail_expired_offsets_total[1h])
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: "Kafka deleted records of {{ $labels.topic }} before {{ $labels.group }} handled them"
          runbook: docs/alerts.md#keyrailrecordsexpired

      - alert: KeyrailCheckpointsFailing
        expr: |
          increase(keyrail_checkpoints_total{result="failed"}[5m]) > 0
            unless ignoring (result) increase(keyrail_checkpoints_total{result="ok"}[5m]) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} of {{ $labels.group }} cannot commit its progress"
          runbook: docs/alerts.md#keyrailcheckpointsfailing

      - alert: KeyrailLosingPartitions
        expr: sum by (namespace, group) (increase(keyrail_rebalances_total{event="lost"}[30m])) > 3
        labels: {severity: warning}
        annotations:
          summary: "Workers of {{ $labels.group }} keep being dropped from the group"
          runbook: docs/alerts.md#keyraillosingpartitions

      - alert: KeyrailWorkerNotJoined
        expr: keyrail_joined == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not a member of {{ $labels.group }}"
          runbook: docs/alerts.md#keyrailworkernotjoined

      # The other rules read what workers report, and fall silent with the last one.
      - alert: KeyrailNoWorkers
        expr: |
          count by (namespace, group) (last_over_time(keyrail_joined[1d]))
            unless count by (namespace, group) (keyrail_joined == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No worker is a member of {{ $labels.group }}"
          runbook: docs/alerts.md#keyrailnoworkers
