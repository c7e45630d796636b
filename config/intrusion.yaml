# Network connections: data leaving, a port that a host never used, scans and password guessing.
#   python config/generate.py intrusion | stream-detect scan - --config config/intrusion.yaml
# Events are like
#   {"ts": 1798761612.4, "source": "10.0.0.3", "port": 443,
#    "bytes_out": 1810, "seconds": 0.41, "outcome": "ok"}
name: intrusion
time: ts

kafka:
  brokers: ${KAFKA_BROKERS:-localhost:9092}
  topic: connections
  alerts: connections.alerts
  keyed_by: source

monitors:
  # Faults that show in one connection.
  - name: connections
    key: source
    features: [bytes_out, seconds]
    categories: [port]
    direction: up

  # Faults in which each connection looks harmless.
  - name: probing
    key: source
    window: 5m
    features:
      ports: distinct(port)
      refused: {value: count, where: outcome == "refused"}
    direction: up
    min_change: 10 # two refusals may be rare, but they are no attack
