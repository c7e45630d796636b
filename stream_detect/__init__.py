"""Streaming anomaly detection for Kafka."""
