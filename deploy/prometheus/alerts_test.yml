# promtool test rules alerts_test.yml. Each case has series that must not alert beside those that must.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a server that is down, and one that only restarts
    interval: 1m
    input_series:
      - {series: 'up{job="livecube", instance="down"}', values: 1 0x5}
      - {series: 'up{job="livecube", instance="restarts"}', values: 1 1 0 0 1 1}
      - {series: 'up{job="other", instance="down"}', values: 0x5}
    alert_rule_test:
      - {alertname: LivecubeDown, eval_time: 2m, exp_alerts: []}
      - alertname: LivecubeDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: livecube, instance: down}
            exp_annotations: &down {summary: "Prometheus cannot scrape livecube. Is it running, and is the token still good?"}

  - name: no server at all
    interval: 1m
    alert_rule_test:
      - alertname: LivecubeDown
        eval_time: 3m
        exp_alerts: [{exp_labels: {severity: critical, job: livecube}, exp_annotations: *down}]

  - name: a gap, a stop and a wait each raise one alert
    interval: 1m
    input_series:
      - {series: 'livecube_stream_running{stream="gap"}', values: 0x9}
      - {series: 'livecube_stream_error{stream="gap"}', values: 1x9}
      - {series: 'livecube_stream_gap{stream="gap"}', values: 1x9}
      - {series: 'livecube_stream_running{stream="stopped"}', values: 0x9}
      - {series: 'livecube_stream_error{stream="stopped"}', values: 1x9}
      - {series: 'livecube_stream_gap{stream="stopped"}', values: 0x9}
      - {series: 'livecube_stream_running{stream="waiting"}', values: 1x9}
      - {series: 'livecube_stream_error{stream="waiting"}', values: 1x9}
      - {series: 'livecube_stream_running{stream="well"}', values: 1x9}
      - {series: 'livecube_stream_error{stream="well"}', values: 0 0 0 1 1 1 0}
    alert_rule_test:
      - alertname: LivecubeStreamGap
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, stream: gap}
            exp_annotations: {summary: "Kafka has lost records of gap, which is stopped until you resume or replay it."}
      - alertname: LivecubeStreamStopped
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, stream: stopped}
            exp_annotations: {summary: "Stream stopped is stopped."}
      - alertname: LivecubeStreamWaiting
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, stream: waiting}
            exp_annotations: {summary: "Stream waiting waits for a broker, the schema registry, a lookup or its topic."}

  - name: falling behind is neither a catch-up nor a small lag
    interval: 1m
    input_series:
      - {series: 'livecube_stream_read_total{stream="losing"}', values: 0+6000x30}
      - {series: 'livecube_stream_lag{stream="losing"}', values: 0+2000x30}
      - {series: 'livecube_stream_read_total{stream="catching_up"}', values: 0+6000x30}
      - {series: 'livecube_stream_lag{stream="catching_up"}', values: 900000-2000x30}
      - {series: 'livecube_stream_read_total{stream="close"}', values: 0+6000x30}
      - {series: 'livecube_stream_lag{stream="close"}', values: 0+10x30}
    alert_rule_test:
      - alertname: LivecubeFallingBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, stream: losing}
            exp_annotations: {summary: "Stream losing is over a minute behind, and losing ground."}

  - name: only new rejects alert
    interval: 1m
    input_series:
      - {series: 'livecube_stream_rejected_total{stream="new"}', values: 7x4 8x30}
      - {series: 'livecube_stream_rejected_total{stream="old"}', values: 7x35}
      - {series: 'livecube_stream_rejected_total{stream="replayed"}', values: 7x4 2x30}
      - {series: 'livecube_lookup_rejected_total{lookup="shops"}', values: 0x4 1x30}
    alert_rule_test:
      - alertname: LivecubeRejectingRecords
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, stream: new}
            exp_annotations: {summary: "Records of new are not counted; `livecube rejects` lists them."}
          - exp_labels: {severity: warning, lookup: shops}
            exp_annotations: {summary: "Records of shops are not counted; `livecube rejects` lists them."}
      - {alertname: LivecubeRejectingRecords, eval_time: 30m, exp_alerts: []}

  - name: failed requests count, but not probes or callers' mistakes
    interval: 1m
    input_series:
      - {series: 'livecube_http_requests_total{instance="failing", route="/v1/query", status="200"}', values: 0+90x15}
      - {series: 'livecube_http_requests_total{instance="failing", route="/v1/query", status="503"}', values: 0+10x15}
      - {series: 'livecube_http_requests_total{instance="well", route="/v1/query", status="400"}', values: 0+99x15}
      - {series: 'livecube_http_requests_total{instance="well", route="/v1/query", status="503"}', values: 0+1x15}
      - {series: 'livecube_http_requests_total{instance="well", route="/readyz", status="503"}', values: 0+90x15}
    alert_rule_test:
      - alertname: LivecubeRequestsFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: failing}
            exp_annotations: {summary: "Over 5% of API requests fail."}

  - name: a slice that moves is no outage, and an outage is one alert
    interval: 1m
    input_series:
      - {series: 'livecube_cluster_slices_unanswered{job="livecube", instance="a"}', values: 0 2 0 0 2x5}
      - {series: 'livecube_cluster_slices_unanswered{job="livecube", instance="b"}', values: 0 2 0 0 1x5}
    alert_rule_test:
      - {alertname: LivecubeSlicesUnanswered, eval_time: 1m, exp_alerts: []}
      - alertname: LivecubeSlicesUnanswered
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: livecube}
            exp_annotations: {summary: "Slices that do not answer: 2. Queries that need them fail."}

  - name: plain faults alert once they have lasted
    interval: 1m
    input_series:
      - {series: livecube_ready, values: 1x19 0x20}
      - {series: 'livecube_lookup_error{lookup="shops"}', values: 0x19 1x20}
      - {series: livecube_storage_error, values: 0x19 1x20}
      - {series: livecube_dead_letters_error, values: 0x19 1x20}
      - {series: livecube_rebuild_failed, values: 0x19 1x20}
      - {series: livecube_nats_publishing, values: 1x19 0x20}
      - {series: livecube_feed_failures_total, values: 3x19 4+1x20}
      - {series: 'up{job="livecube"}', values: 1x40}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 19m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="LivecubeNotReady"}', value: 1}
          - {labels: '{alertname="LivecubeLookupStale"}', value: 1}
          - {labels: '{alertname="LivecubeStorageFault"}', value: 1}
          - {labels: '{alertname="LivecubeDeadLettersStuck"}', value: 1}
          - {labels: '{alertname="LivecubeRebuildFailed"}', value: 1}
          - {labels: '{alertname="LivecubeFeedsPaused"}', value: 1}
          - {labels: '{alertname="LivecubeFeedsFailing"}', value: 1}
