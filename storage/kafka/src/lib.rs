//! Kafka connections, offset look-ups and the span reader.
