//! Turns Kafka records into Arrow batches.
