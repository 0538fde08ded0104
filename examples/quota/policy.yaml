# Broker quotas as code: `keyfan quota plan -f policy.yaml`, then `apply`.

# Any other cluster is refused. `keyfan quota list` shows the id.
cluster_id: MkU3OEVBNTcwNTJENDM2Qg

# What one broker can give.
capacity:
  producer_byte_rate: 100MB/s
  consumer_byte_rate: 200MB/s
  request_percentage: 1100% # 100% for each network and I/O thread
  controller_mutation_rate: 50/s
# Kept back for replication, failover and bursts. Shares are of the rest.
headroom: 20%

defaults:
  # For each user that has no entry of its own.
  user:
    producer_byte_rate: 1MB/s
    consumer_byte_rate: 2MB/s
    request_percentage: 25%
    controller_mutation_rate: 5/s

# Exempt from the defaults, and never quarantined.
protected: [admin, mirror-maker]

tenants:
  platform:
    cost_centre: "4711"
    users: [platform]
    topics: [kubernetes] # checked for skewed leaders
    limits:
      producer_byte_rate: 10MB/s # per broker
      consumer_byte_rate: {share: 25%}
      request_percentage: 200%
    clients:
      # An allowance of its own, beside the user's.
      keyfan-cleanup:
        consumer_byte_rate: 5MB/s

  search:
    cost_centre: "0815"
    users: [search-indexer, search-api] # the limits are split evenly
    limits:
      producer_byte_rate: {cluster: 30MB/s} # divided by the live brokers
      consumer_byte_rate: {cluster: 60MB/s}
