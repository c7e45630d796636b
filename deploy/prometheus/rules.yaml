# These watch the detector itself. Its findings reach Alertmanager through `stream-detect forward`.
groups:
  - name: stream-detect
    rules:
      # Under another job's name, as in Kubernetes, a worker is known by having answered before.
      - alert: StreamDetectDown
        expr: |
          up{job="stream-detect"} == 0
          or (up == 0 and on (job, instance) last_over_time(stream_detect_ready[1d]))
          or on () absent(stream_detect_ready)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A worker does not answer, or there is none.

      - alert: StreamDetectStalled
        expr: |
          max by (name, instance) (stream_detect_ready) == 0
          or (
            sum by (name, instance) (stream_detect_lag_records) > 0
            and sum by (name, instance) (rate(stream_detect_records_total[2m])) == 0
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is alive but processes nothing. Its /readyz says why."

      # More than a minute's work is waiting, and the backlog is not shrinking.
      - alert: StreamDetectLagging
        expr: |
          sum by (name) (stream_detect_lag_records)
            > 60 * sum by (name) (rate(stream_detect_records_total[5m]))
          and sum by (name) (deriv(stream_detect_lag_records[5m])) >= 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} is {{ $value | humanize }} records behind. Add workers."

      - alert: StreamDetectRejecting
        expr: |
          sum by (name) (rate(stream_detect_rejects_total[5m]))
            / sum by (name) (rate(stream_detect_records_total[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.name }} rejects {{ $value | humanizePercentage }} of its records.
            The dead-letter topic says why.

      # The topic has stopped, or a producer's change has left the monitor nothing to score.
      # Last week's same half hour keeps a quiet weekend from counting.
      - alert: StreamDetectBlind
        expr: |
          sum by (name, monitor) (increase(stream_detect_scored_total[30m])) == 0
          and (
            sum by (name, monitor) (increase(stream_detect_scored_total[30m] offset 1w))
            or sum by (name, monitor) (increase(stream_detect_scored_total[30m] offset 1d))
          ) >= 20
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.monitor }} has scored nothing for half an hour, at a time when it usually does."

      # A renamed field adds one missing value to each event.
      - alert: StreamDetectMissingValues
        expr: |
          sum by (name, monitor) (rate(stream_detect_missing_values_total[15m]))
            / sum by (name, monitor) (rate(stream_detect_events_total[15m]))
          - sum by (name, monitor) (rate(stream_detect_missing_values_total[1d] offset 1h))
            / sum by (name, monitor) (rate(stream_detect_events_total[1d] offset 1h)) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Most events of {{ $labels.monitor }} lack a feature that they used to have."

      - alert: StreamDetectLate
        expr: |
          sum by (name, monitor) (rate(stream_detect_late_events_total[15m]))
            / sum by (name, monitor) (rate(stream_detect_events_total[15m])) > 0.1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of the events of {{ $labels.monitor }} come late.
            Windows leave them out; raise `lateness`.

      # A worker finds this out as it starts, before the first scrape, so `increase` would miss it.
      - alert: StreamDetectLostRecords
        expr: |
          stream_detect_lost_records_total > 0
          unless stream_detect_lost_records_total == stream_detect_lost_records_total offset 1h
        labels: {severity: warning}
        annotations:
          summary: "Retention deleted records before {{ $labels.name }} had read them."

      - alert: StreamDetectEvicting
        expr: sum by (name, monitor) (rate(stream_detect_evicted_keys_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }} is at its memory cap and keeps forgetting keys."

      # The floor of 100 flags keeps a quiet monitor's single incident from counting as a storm.
      # That of 0.2% does so for a large one, whose alpha is tiny under `auto`.
      - alert: StreamDetectStorming
        expr: |
          sum by (name, monitor) (rate(stream_detect_flagged_total[10m]))
            / sum by (name, monitor) (rate(stream_detect_scored_total[10m]))
            > clamp(20 * max by (name, monitor) (stream_detect_alpha), 0.002, 0.5)
          and sum by (name, monitor) (increase(stream_detect_flagged_total[10m])) > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.monitor }} flags {{ $value | humanizePercentage }} of what it scores,
            far above its alpha.

      - alert: StreamDetectNotForwarding
        expr: |
          stream_detect_forward_ready == 0
          or (up == 0 and on (job, instance) last_over_time(stream_detect_forward_ready[1d]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} delivers no alerts. Its /readyz says why."

      - alert: StreamDetectPassingOver
        expr: increase(stream_detect_forward_alerts_total{outcome=~"old|refused"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has passed over pages as {{ $labels.outcome }}, so nobody got them."
