# docs/operations.md says what to do about each. They expect the job to be called livecube.
groups:
  - name: livecube
    rules:
      - alert: LivecubeDown
        expr: up{job="livecube"} == 0 or absent(up{job="livecube"})
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Prometheus cannot scrape livecube. Is it running, and is the token still good?"}

      - alert: LivecubeNotReady
        expr: livecube_ready == 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "livecube is not ready; `livecube status` says why."}

      # A slice that moves to another node is back well within this.
      - alert: LivecubeSlicesUnanswered
        expr: max by (job) (livecube_cluster_slices_unanswered) > 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Slices that do not answer: {{ $value }}. Queries that need them fail."}

      - alert: LivecubeStreamGap
        expr: livecube_stream_gap == 1
        labels: {severity: critical}
        annotations: {summary: "Kafka has lost records of {{ $labels.stream }}, which is stopped until you resume or replay it."}

      - alert: LivecubeStreamStopped
        expr: livecube_stream_running == 0 unless livecube_stream_gap == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "Stream {{ $labels.stream }} is stopped."}

      - alert: LivecubeStreamWaiting
        expr: livecube_stream_error == 1 and livecube_stream_running == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Stream {{ $labels.stream }} waits for a broker, the schema registry, a lookup or its topic."}

      # A catch-up has a large lag too, but one that shrinks.
      - alert: LivecubeFallingBehind
        expr: livecube_stream_lag > 60 * rate(livecube_stream_read_total[5m]) and deriv(livecube_stream_lag[10m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Stream {{ $labels.stream }} is over a minute behind, and losing ground."}

      # Not increase, which takes the drop after a replay for new rejects.
      - alert: LivecubeRejectingRecords
        expr: delta(livecube_stream_rejected_total[15m]) > 0 or delta(livecube_lookup_rejected_total[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: "Records of {{ $labels.stream }}{{ $labels.lookup }} are not counted; `livecube rejects` lists them."}

      - alert: LivecubeLookupStale
        expr: livecube_lookup_error == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The rows of lookup {{ $labels.lookup }} may be out of date."}

      - alert: LivecubeStorageFault
        expr: livecube_storage_error == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "Checkpoints cannot be written, so ingestion has stopped."}

      - alert: LivecubeDeadLettersStuck
        expr: livecube_dead_letters_error == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The dead-letter topic takes nothing, so its records wait on disk."}

      - alert: LivecubeRebuildFailed
        expr: livecube_rebuild_failed == 1
        labels: {severity: warning}
        annotations: {summary: "The last replay or apply failed, and changed nothing."}

      - alert: LivecubeFeedsPaused
        expr: livecube_nats_publishing == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Feeds cannot be sent to NATS."}

      - alert: LivecubeFeedsFailing
        expr: increase(livecube_feed_failures_total[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: "Some feeds cannot be worked out; the log says which."}

      - alert: LivecubeRequestsFailing
        expr: |
          sum by (job, instance) (rate(livecube_http_requests_total{status=~"5..", route=~"/v1/.*"}[5m]))
            / sum by (job, instance) (rate(livecube_http_requests_total{route=~"/v1/.*"}[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Over 5% of API requests fail."}
