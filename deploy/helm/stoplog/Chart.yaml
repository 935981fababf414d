apiVersion: v2
name: stoplog
description: Lands Kafka topics in Parquet and Iceberg tables, exactly once.
version: 0.2.0
appVersion: 0.2.0
