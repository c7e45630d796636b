global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - rules.yaml

scrape_configs:
  - job_name: stream-detect
    static_configs:
      - targets: [detector:9464]
