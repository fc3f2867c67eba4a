global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: livecube
    static_configs:
      - targets: ["livecube:8080"]
    # A server with tokens needs one from `livecube token --role reader`:
    # authorization: {credentials_file: /etc/prometheus/livecube.token}
