"""Measures Ringwake, beside Apache Kafka if KAFKA_HOME is set, and prints Markdown tables."""
