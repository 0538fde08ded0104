kafka:
  brokers: [kafka:9092]
  topic: kubernetes
defaults:
  worker: {image: "node-tasks:1.4"}
groups:
  cleanup:
    keys: [kubernetes.cleanup-nodes, kubernetes.process-events]
  others:
    rest: true
moves:
  - {key: kubernetes.analyze-nodes, from: others, to: cleanup, since: "2026-03-01T09:00:00Z"}
  - {key: kubernetes.process-events, from: cleanup, to: others, since: "2026-03-01T09:00:00Z"}
