# Rules for Prometheus's JMX exporter, on every broker:
#   -javaagent:jmx_prometheus_javaagent.jar=9404:jmx-exporter.yaml
# They give the names that `keyfan quota report`, alerts.yaml and dashboard.json
# read. In an existing file, put them before any catch-all rule.
#
# A broker has one meter for each allowance. The label `user` or `client_id` is
# missing where the quota in force has no such part, and `user` is URL-escaped.
includeObjectNames:
  - kafka.server:type=Produce,*
  - kafka.server:type=Fetch,*
  - kafka.server:type=Request,*
  - kafka.server:type=ControllerMutation,*
  - kafka.server:type=KafkaRequestHandlerPool,*
  - kafka.server:type=BrokerTopicMetrics,name=BytesInPerSec
  - kafka.server:type=BrokerTopicMetrics,name=BytesOutPerSec
  - kafka.network:type=SocketServer,name=NetworkProcessorAvgIdlePercent
rules:
  - pattern: 'kafka.server<type=(Produce)(?:, user="?([^,"]*)"?)?(?:, client-id="?(.*?)"?)?><>byte-rate:'
    name: kafka_quota_produce_bytes_per_second
    help: Bytes written, averaged over the quota window.
    type: GAUGE
    labels: {request: $1, user: $2, client_id: $3}
  - pattern: 'kafka.server<type=(Fetch)(?:, user="?([^,"]*)"?)?(?:, client-id="?(.*?)"?)?><>byte-rate:'
    name: kafka_quota_fetch_bytes_per_second
    help: Bytes read, averaged over the quota window.
    type: GAUGE
    labels: {request: $1, user: $2, client_id: $3}
  - pattern: 'kafka.server<type=(Request)(?:, user="?([^,"]*)"?)?(?:, client-id="?(.*?)"?)?><>request-time:'
    name: kafka_quota_request_percent
    help: Percent of one thread's time, averaged over the quota window.
    type: GAUGE
    labels: {request: $1, user: $2, client_id: $3}
  - pattern: 'kafka.server<type=(Produce|Fetch|Request|ControllerMutation)(?:, user="?([^,"]*)"?)?(?:, client-id="?(.*?)"?)?><>throttle-time:'
    name: kafka_quota_throttle_milliseconds
    help: Mean delay of recently throttled requests, and NaN without any.
    type: GAUGE
    labels: {request: $1, user: $2, client_id: $3}

  # Saturation.
  - pattern: 'kafka.server<type=KafkaRequestHandlerPool, name=RequestHandlerAvgIdlePercent><>Count:'
    name: kafka_request_handler_idle_seconds_total
    help: Idle time of the mean I/O thread.
    type: COUNTER
    valueFactor: 0.000000001
  - pattern: 'kafka.network<type=SocketServer, name=NetworkProcessorAvgIdlePercent><>Value:'
    name: kafka_network_processor_idle_ratio
    help: Idle share of the network threads.
    type: GAUGE
  - pattern: 'kafka.server<type=BrokerTopicMetrics, name=Bytes(In|Out)PerSec><>Count:'
    name: kafka_client_bytes_total
    help: Record bytes from and to all clients.
    type: COUNTER
    labels: {direction: $1}
