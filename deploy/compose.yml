# Kafka and a standalone Stoplog, for trying it out: docker compose -f deploy/compose.yml up --build
# Neither asks for credentials, so their ports are published on loopback only.
name: stoplog

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://localhost:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"

  stoplog:
    image: stoplog:0.2.0
    build: { context: .., dockerfile: deploy/Dockerfile }
    command: [standalone, --data-dir, /var/lib/stoplog, --listen, "0.0.0.0:7411"]
    depends_on: [kafka]
    restart: unless-stopped
    ports: ["127.0.0.1:7411:7411"]
    volumes: ["data:/var/lib/stoplog"]
    environment:
      STOPLOG_INSECURE: "true"
      # For a spec's `connection = "kafka"`.
      STOPLOG_CONNECTIONS__KAFKA__BROKERS: kafka:19092

volumes:
  kafka:
  data:
