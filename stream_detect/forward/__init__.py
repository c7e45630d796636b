"""Reading the alert topic, and delivering its alerts to Alertmanager or a webhook."""
