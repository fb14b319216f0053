# For trying keyrail on one machine: docker compose up --build
# Nothing here asks for a password or keeps its data.
name: keyrail

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:29092"]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:9092,OUTSIDE://:29092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:9092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      # Commits and transactions would otherwise wait for three brokers.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"

  create-topic:
    image: apache/kafka:4.4.0
    depends_on: [kafka]
    # It waits a minute for the broker.
    command: [/opt/kafka/bin/kafka-topics.sh, "--bootstrap-server=kafka:9092", --create, --if-not-exists, --topic=orders, --partitions=12]
    restart: on-failure:3

  billing:
    image: python:3.13-slim
    command: [python3, /app/billing.py, --host=0.0.0.0, --port=8080]
    user: "65532:65532"
    volumes: ["../kubernetes/overlays/sidecar/billing.py:/app/billing.py:ro"]

  keyrail:
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
    command: [run, "--listen=:9464"]
    environment:
      KEYRAIL_CONFIG: /etc/keyrail/keyrail.yaml
    depends_on:
      create-topic: {condition: service_completed_successfully}
      billing: {condition: service_started}
    stop_grace_period: 45s
    read_only: true
    volumes: ["../kubernetes/base/keyrail.yaml:/etc/keyrail/keyrail.yaml:ro"]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring:/etc/monitoring:ro

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/keyrail.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/keyrail.yaml:ro
      - ../monitoring/dashboard.json:/etc/dashboards/keyrail.json:ro
