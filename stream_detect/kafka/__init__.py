"""The service: Kafka in, alerts out, with all state kept in Kafka."""
