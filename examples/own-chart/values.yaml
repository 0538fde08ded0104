image: billing:2.0

keyfan:
  kafka:
    brokers: [kafka:9092]
    topic: events
  groups:
    invoices:
      keys: [invoice.*]
      maxTaskDuration: 10m
      existingDeployment: billing
