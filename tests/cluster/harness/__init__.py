"""Runs real Stoplog processes against real Apache Kafka and MinIO, all on loopback."""

from harness.api import Api, Reply
from harness.cluster import Cluster
from harness.kafka import Kafka, KafkaServer
from harness.kafka_cluster import KafkaCluster
from harness.minio import Bucket, Minio
from harness.ports import free_address
from harness.proxy import Cut, Proxy
from harness.supervisor import Supervisor, spec_for
from harness.task import Task
from harness.topic import Message, Topic
from harness.waiting import eventually

__all__ = [
    "Api",
    "Bucket",
    "Cluster",
    "Cut",
    "Kafka",
    "KafkaCluster",
    "KafkaServer",
    "Message",
    "Minio",
    "Proxy",
    "Reply",
    "Supervisor",
    "Task",
    "Topic",
    "eventually",
    "free_address",
    "spec_for",
]
