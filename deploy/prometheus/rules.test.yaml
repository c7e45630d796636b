# promtool test rules rules.test.yaml. Each test has series that must alert and series that must not.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: down
    interval: 1m
    input_series:
      - {series: 'up{job="stream-detect", instance="dead"}', values: 1 0x10}
      - {series: 'up{job="stream-detect", instance="restarted"}', values: 1x7 0 0 1 1}
    alert_rule_test:
      - eval_time: 9m
        alertname: StreamDetectDown
        exp_alerts:
          - exp_labels: {severity: critical, job: stream-detect, instance: dead}
            exp_annotations: {summary: "A worker does not answer, or there is none."}

  - name: down, in a job of another name that scrapes other things too
    interval: 1m
    input_series:
      - {series: 'up{job="pods", instance="well"}', values: 1x10}
      - {series: 'stream_detect_ready{job="pods", instance="well"}', values: 1x10}
      - {series: 'up{job="pods", instance="dead"}', values: 1 0x10}
      - {series: 'stream_detect_ready{job="pods", instance="dead"}', values: 1 stale}
      - {series: 'up{job="pods", instance="no-worker"}', values: 0x10}
    alert_rule_test:
      - eval_time: 9m
        alertname: StreamDetectDown
        exp_alerts:
          - exp_labels: {severity: critical, job: pods, instance: dead}
            exp_annotations: {summary: "A worker does not answer, or there is none."}

  - name: no worker at all
    interval: 1m
    input_series:
      - {series: 'up{job="another"}', values: 1x10}
    alert_rule_test:
      - eval_time: 9m
        alertname: StreamDetectDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "A worker does not answer, or there is none."}

  - name: stalled
    interval: 1m
    input_series:
      - {series: 'stream_detect_ready{name="n", instance="unready"}', values: 0x10}
      - {series: 'stream_detect_ready{name="n", instance="stuck"}', values: 1x10}
      - {series: 'stream_detect_lag_records{name="n", instance="stuck"}', values: 10+10x10}
      - {series: 'stream_detect_records_total{name="n", instance="stuck"}', values: 500x10}
      - {series: 'stream_detect_ready{name="n", instance="idle"}', values: 1x10}
      - {series: 'stream_detect_lag_records{name="n", instance="idle"}', values: 0x10}
      - {series: 'stream_detect_records_total{name="n", instance="idle"}', values: 500x10}
      - {series: 'stream_detect_lag_records{name="n", instance="busy"}', values: 50x10}
      - {series: 'stream_detect_records_total{name="n", instance="busy"}', values: 0+500x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: StreamDetectStalled
        exp_alerts:
          - exp_labels: {severity: critical, name: n, instance: unready}
            exp_annotations: {summary: unready is alive but processes nothing. Its /readyz says why.}
          - exp_labels: {severity: critical, name: n, instance: stuck}
            exp_annotations: {summary: stuck is alive but processes nothing. Its /readyz says why.}

  - name: lagging
    interval: 1m
    input_series:
      - {series: 'stream_detect_lag_records{name="losing"}', values: 10000+1000x20}
      - {series: 'stream_detect_records_total{name="losing"}', values: 0+6000x20}
      - {series: 'stream_detect_lag_records{name="catching-up"}', values: 90000-1000x20}
      - {series: 'stream_detect_records_total{name="catching-up"}', values: 0+6000x20}
      - {series: 'stream_detect_lag_records{name="fast"}', values: 30000x20}
      - {series: 'stream_detect_records_total{name="fast"}', values: 0+6000000x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: StreamDetectLagging
        exp_alerts:
          - exp_labels: {severity: warning, name: losing}
            exp_annotations: {summary: losing is 30k records behind. Add workers.}

  - name: rejecting
    interval: 1m
    input_series:
      - {series: 'stream_detect_rejects_total{name="broken", reason="a"}', values: 0+30x20}
      - {series: 'stream_detect_rejects_total{name="broken", reason="b"}', values: 0+20x20}
      - {series: 'stream_detect_records_total{name="broken"}', values: 0+1000x20}
      - {series: 'stream_detect_rejects_total{name="fine", reason="a"}', values: 0+1x20}
      - {series: 'stream_detect_records_total{name="fine"}', values: 0+1000x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: StreamDetectRejecting
        exp_alerts:
          - exp_labels: {severity: warning, name: broken}
            exp_annotations: {summary: broken rejects 5% of its records. The dead-letter topic says why.}

  - name: evicting
    interval: 1m
    input_series:
      - {series: 'stream_detect_evicted_keys_total{name="n", monitor="full"}', values: 0+100x20}
      - {series: 'stream_detect_evicted_keys_total{name="n", monitor="once"}', values: 0x16 900x4}
    alert_rule_test:
      - eval_time: 20m
        alertname: StreamDetectEvicting
        exp_alerts:
          - exp_labels: {severity: warning, name: n, monitor: full}
            exp_annotations: {summary: full is at its memory cap and keeps forgetting keys.}

  - name: storming
    interval: 1m
    input_series:
      - {series: 'stream_detect_flagged_total{name="n", monitor="storm"}', values: 0+600x30}
      - {series: 'stream_detect_scored_total{name="n", monitor="storm"}', values: 0+6000x30}
      - {series: 'stream_detect_alpha{name="n", monitor="storm"}', values: 0.0001x30}
      - {series: 'stream_detect_flagged_total{name="n", monitor="loose"}', values: 0+60x30}
      - {series: 'stream_detect_scored_total{name="n", monitor="loose"}', values: 0+6000x30}
      - {series: 'stream_detect_alpha{name="n", monitor="loose"}', values: 0.01x30}
      - {series: 'stream_detect_flagged_total{name="n", monitor="quiet"}', values: 0+1x30}
      - {series: 'stream_detect_scored_total{name="n", monitor="quiet"}', values: 0+10x30}
      - {series: 'stream_detect_alpha{name="n", monitor="quiet"}', values: 0.0001x30}
      - {series: 'stream_detect_flagged_total{name="n", monitor="large"}', values: 0+60x30}
      - {series: 'stream_detect_scored_total{name="n", monitor="large"}', values: 0+600000x30}
      - {series: 'stream_detect_alpha{name="n", monitor="large"}', values: 0.00000001x30}
    alert_rule_test:
      - eval_time: 30m
        alertname: StreamDetectStorming
        exp_alerts:
          - exp_labels: {severity: warning, name: n, monitor: storm}
            exp_annotations: {summary: "storm flags 10% of what it scores, far above its alpha."}

  - name: not forwarding
    interval: 1m
    input_series:
      - {series: 'stream_detect_forward_ready{job="pods", instance="well"}', values: 1x10}
      - {series: 'stream_detect_forward_ready{job="pods", instance="waiting"}', values: 1 0x10}
      - {series: 'up{job="pods", instance="dead"}', values: 1 0x10}
      - {series: 'stream_detect_forward_ready{job="pods", instance="dead"}', values: 1 stale}
    alert_rule_test:
      - eval_time: 9m
        alertname: StreamDetectNotForwarding
        exp_alerts:
          - exp_labels: {severity: critical, job: pods, instance: waiting}
            exp_annotations: {summary: waiting delivers no alerts. Its /readyz says why.}
          - exp_labels: {severity: critical, job: pods, instance: dead}
            exp_annotations: {summary: dead delivers no alerts. Its /readyz says why.}

  - name: passing over
    interval: 1m
    input_series:
      - {series: 'stream_detect_forward_alerts_total{instance="behind", outcome="old"}', values: 0x5 1x5}
      - {series: 'stream_detect_forward_alerts_total{instance="well", outcome="old"}', values: 70x10}
      - {series: 'stream_detect_forward_alerts_total{instance="well", outcome="delivered"}', values: 0+1x10}
    alert_rule_test:
      - eval_time: 9m
        alertname: StreamDetectPassingOver
        exp_alerts:
          - exp_labels: {severity: warning, instance: behind, outcome: old}
            exp_annotations: {summary: "behind has passed over pages as old, so nobody got them."}

  - name: blind, and missing values
    interval: 5m
    input_series:
      - {series: 'stream_detect_scored_total{name="n", monitor="stopped"}', values: 0+50x300 15000x10}
      - {series: 'stream_detect_scored_total{name="n", monitor="well"}', values: 0+50x310}
      - {series: 'stream_detect_scored_total{name="n", monitor="nightly"}', values: 0x100 0+50x20 1000x190}
      - {series: 'stream_detect_events_total{name="n", monitor="renamed"}', values: 0+50x310}
      - {series: 'stream_detect_missing_values_total{name="n", monitor="renamed"}', values: 0x300 50+50x9}
      - {series: 'stream_detect_events_total{name="n", monitor="sparse"}', values: 0+50x310}
      - {series: 'stream_detect_missing_values_total{name="n", monitor="sparse"}', values: 0+100x310}
    alert_rule_test:
      - eval_time: 25h45m
        alertname: StreamDetectBlind
        exp_alerts:
          - exp_labels: {severity: critical, name: n, monitor: stopped}
            exp_annotations:
              summary: stopped has scored nothing for half an hour, at a time when it usually does.
      - eval_time: 25h45m
        alertname: StreamDetectMissingValues
        exp_alerts:
          - exp_labels: {severity: warning, name: n, monitor: renamed}
            exp_annotations: {summary: Most events of renamed lack a feature that they used to have.}

  - name: late
    interval: 1m
    input_series:
      - {series: 'stream_detect_events_total{name="n", monitor="uploads"}', values: 0+100x50}
      - {series: 'stream_detect_late_events_total{name="n", monitor="uploads"}', values: 0+40x50}
      - {series: 'stream_detect_events_total{name="n", monitor="well"}', values: 0+100x50}
      - {series: 'stream_detect_late_events_total{name="n", monitor="well"}', values: 0+1x50}
    alert_rule_test:
      - eval_time: 45m
        alertname: StreamDetectLate
        exp_alerts:
          - exp_labels: {severity: warning, name: n, monitor: uploads}
            exp_annotations:
              summary: "40% of the events of uploads come late. Windows leave them out; raise `lateness`."

  - name: lost records
    interval: 1m
    input_series:
      - {series: 'stream_detect_lost_records_total{name="restarted"}', values: _x70 500x20}
      - {series: 'stream_detect_lost_records_total{name="long-ago"}', values: 500x90}
      - {series: 'stream_detect_lost_records_total{name="well"}', values: _x70 0x20}
    alert_rule_test:
      - eval_time: 80m
        alertname: StreamDetectLostRecords
        exp_alerts:
          - exp_labels: {severity: warning, name: restarted}
            exp_annotations: {summary: Retention deleted records before restarted had read them.}
