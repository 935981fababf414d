apiVersion: v2
name: stoplog
description: Lands Kafka topics in Parquet and Iceberg tables, exactly once.
version: 0.1.0
appVersion: 0.1.0
