# livecube with its neighbours and the demo's traffic, to try on one machine:
#
#   docker compose -f deploy/compose.yaml up --build
#
# Nothing here asks for a password, so every port is published on loopback only.
name: livecube

services:
  livecube:
    build: {context: .., dockerfile: deploy/Dockerfile, target: livecube}
    environment:
      LIVECUBE_KAFKA: kafka:19092
      LIVECUBE_NATS: nats://nats:4222
      LIVECUBE_DEAD_LETTER_TOPIC: rejects
      LIVECUBE_MEMORY: 512MiB
      LIVECUBE_INSECURE: "true"
    volumes:
      - ../internal/demo:/etc/livecube:ro
      - livecube:/data
    ports: ["127.0.0.1:8080:8080"]
    depends_on: [kafka, nats]
    stop_grace_period: 1m
    restart: unless-stopped

  traffic:
    build: {context: .., dockerfile: deploy/Dockerfile, target: traffic}
    command: ["kafka:19092"]
    depends_on: [kafka]
    restart: unless-stopped

  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes: ["kafka:/var/lib/kafka/data"]
    ports: ["127.0.0.1:9092:9092"]
    restart: unless-stopped

  nats:
    image: nats:2.15
    command: ["--port", "4222"]
    ports: ["127.0.0.1:4222:4222"]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/livecube.json
    volumes:
      - ./grafana/livecube.json:/etc/grafana/livecube.json:ro
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]
    restart: unless-stopped

volumes:
  livecube:
  kafka:
  prometheus:
