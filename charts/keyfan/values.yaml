image:
  # Build the Dockerfile, push it to your registry, and give its name here.
  repository: keyfan
  # Defaults to the chart's appVersion. A digest wins over the tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The connection of every group. A group's own `kafka` is laid over it, so that
# each can have its own principal. Secrets are yours, in the release's
# namespace. They are mounted in the sidecar only, and a rotated one is used
# from the next connection on, with no restart.
kafka:
  brokers: []
  topic: ""
  tls:
    # Implied by either Secret below.
    enabled: false
    # The brokers' CA. Without it the image's public roots are used.
    caSecret: {name: "", key: ca.crt}
    # A Secret with tls.crt and tls.key, for mutual TLS.
    clientSecret: {name: ""}
  sasl:
    # plain, scram-sha-256, scram-sha-512 or oauthbearer.
    mechanism: ""
    username: ""
    passwordSecret: {name: "", key: password}
    # oauthbearer takes one of three. A token in a Secret:
    tokenSecret: {name: "", key: token}
    # The pod's service account token, issued for this audience:
    tokenAudience: ""
    # Or client credentials:
    tokenUrl: ""
    clientId: ""
    clientSecret: {name: "", key: client-secret}
    scopes: []

# Each entry is a consumer group and its Deployment. It takes every field of
# `defaults`, and says which keys are its own with `keys`, `streams` or `rest`:
#
#   cleanup:
#     keys: [kubernetes.cleanup-nodes]
#     maxTaskDuration: 2h
#     worker: {image: node-tasks:1.4}
#   others:
#     rest: true             # every key that no other group names
#     exclude: [debug.*]     # but these, which then nobody takes
#     consumerGroup: tasks   # its name in Kafka; by default <release>-<entry>
#     worker: {image: node-tasks:1.4}
groups: {}

# Keys that change groups at a time in the future. Leave the key with the group
# that has it, and deploy before that time. Records stamped earlier go to
# `from`, and the others to `to`, however far behind either is.
#
#   - {key: kubernetes.analyze-nodes, from: others, to: cleanup, since: "2027-03-01T09:00:00Z"}
moves: []

# What a group has where it says nothing. Maps are merged, and lists replaced.
defaults:
  # Ignored with autoscaling.
  replicas: 1
  # How long a stopping pod may go on with its running tasks. It takes no new
  # ones, and ends as soon as they do. The grace period is 30 s more.
  maxTaskDuration: 5m
  # Any keyfan setting, as in its settings file: lease, concurrency,
  # dead_letter_topic, buffer, spill and so on. A change rolls the pods.
  settings: {}
  # Reads from a replica in the pod's own zone, where the brokers offer one. This
  # names the pod's label that equals their broker.rack: from Kubernetes 1.35 on,
  # every pod has topology.kubernetes.io/zone. For a fixed rack, set settings.rack.
  rackFromLabel: ""
  # Lets any pod work on any key, and tasks outlive a rebalance.
  peers: true
  # Runs worker.command once per task under `keyfan exec`, with execArgs as
  # that command's flags.
  exec: false
  execArgs: []
  # The name of a Deployment of your own that includes this chart's named
  # templates. The chart then renders everything for the group but a Deployment.
  existingDeployment: ""

  # A container's fields, plus `stream`: the one that `exec` pulls from, which
  # other workers find in $KEYFAN_STREAM. `env` may be a map of names to values.
  # $KEYFAN_SOCKET is always set.
  worker:
    image: ""
    securityContext: &restricted
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
  # More worker containers by name, each laid over `worker`: one per stream, say.
  extraWorkers: {}

  sidecar:
    # The memory limit must hold `buffer` (64MiB by default) plus 64 MiB.
    # GOMEMLIMIT is 90% of it.
    # The spill takes up to 4GiB of the node's disk, which is not requested unless
    # you add ephemeral-storage here. Under such a limit it takes half by default.
    resources:
      requests: {cpu: 50m, memory: 64Mi}
      limits: {memory: 256Mi}
    securityContext:
      <<: *restricted
      readOnlyRootFilesystem: true
      runAsNonRoot: true
      seccompProfile: {type: RuntimeDefault}
    # Keeps the pod unready until it has joined its group, so that a wrong
    # password halts a rollout. Turn it off where the worker also serves
    # requests, which should not stop when Kafka does.
    readiness: true
    adminPort: 9467
    peerPort: 9468

  podAnnotations: {}
  podLabels: {}
  # A pod spec's fields: serviceAccountName, nodeSelector, tolerations, volumes,
  # initContainers and so on.
  pod:
    enableServiceLinks: false
    securityContext:
      runAsNonRoot: true
      runAsUser: 65532
      runAsGroup: 65532
      seccompProfile: {type: RuntimeDefault}

  podDisruptionBudget:
    enabled: false
    maxUnavailable: 1

  # Admits only the group's own pods to the peer port, and `adminFrom` to the
  # admin port. Other ports of the pod are closed unless extraIngress opens them.
  networkPolicy:
    enabled: false
    adminFrom: []
    extraIngress: []

  # A KEDA ScaledObject on keyfan_demand_tasks. It needs
  # monitoring.prometheusUrl. One pod always stays, since pods report the demand.
  autoscaling:
    enabled: false
    minReplicas: 1
    maxReplicas: 10
    # How many tasks one pod's workers run at once.
    tasksPerPod: 1
    authenticationRef: {}

  # Thresholds for monitoring.rules.
  alerts:
    stuckAttempts: 5
    # Keep it above the longest time that a task may wait and run.
    oldestTaskAge: 1h
    # Keep it above the longest pause between two records of a key that you name.
    unmatchedFor: 1h

monitoring:
  # Label matchers that tell this release's pods from others with the same group
  # names. By default namespace="<the release's>".
  selector: ""
  # Where KEDA sends its queries.
  prometheusUrl: ""
  # For the Prometheus Operator; `labels` are those that your Prometheus selects by.
  podMonitor: {enabled: false, interval: 30s, labels: {}}
  rules: {enabled: false, labels: {}, alertLabels: {}}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

# A CronJob that restores broker quotas whose overrides have expired. It may
# alter every quota in the cluster, so give it its own principal under `kafka`.
quotaSweep:
  enabled: false
  schedule: "*/5 * * * *"
  args: []
  kafka: {}
  pod: {}
