kafka:
  brokers: [kafka:9092]
  topic: kubernetes
groups:
  cleanup:
    keys: [kubernetes.cleanup-nodes]
    maxTaskDuration: 2h
    settings: {concurrency: 4, lease: 5m, buffer: 1048576}
    exec: true
    worker:
      image: node-tasks:1.4
      command: [/app/cleanup]
      env: {MAX_BYTES: 1048576}
  others:
    rest: true
    replicas: 2
    worker:
      image: node-tasks:1.4
