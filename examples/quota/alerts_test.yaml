# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - series: kafka_quota_throttle_milliseconds{request="Fetch", user="sustained", client_id="a"}
        values: NaN 900 NaN NaN 900 NaN NaN 900 NaN NaN 900 NaN NaN 900 NaN NaN 900 NaN NaN 900 NaN
      - series: kafka_quota_throttle_milliseconds{request="Fetch", user="brief"}
        values: NaN 900 900 900 NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN 900 NaN
    alert_rule_test:
      - {alertname: KafkaClientThrottled, eval_time: 10m, exp_alerts: []}
      - alertname: KafkaClientThrottled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, request: Fetch, user: sustained, client_id: a}
            exp_annotations:
              summary: Brokers have throttled a client for 15 minutes
              description: >-
                Fetch requests of user "sustained", client id "a", are delayed by up to 900 ms.
                Run `keyfan quota explain` for that user, and see "A noisy neighbour" in docs/quotas.md.
