# Prometheus rules over the metrics of jmx-exporter.yaml.
groups:
  - name: kafka-quotas
    rules:
      - alert: KafkaClientThrottled
        # A client that bursts and stalls is not throttled at every scrape, so
        # this looks for a throttle in every five minutes.
        expr: max by (user, client_id, request) (max_over_time(kafka_quota_throttle_milliseconds[5m])) > 100
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Brokers have throttled a client for 15 minutes
          description: >-
            {{ $labels.request }} requests of user {{ printf "%q" $labels.user }}, client id
            {{ printf "%q" $labels.client_id }}, are delayed by up to {{ printf "%.0f" $value }} ms.
            Run `keyfan quota explain` for that user, and see "A noisy neighbour" in docs/quotas.md.
