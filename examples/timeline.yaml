# A day in the life of cluster.yaml:
#   tenon simulate examples/cluster.yaml --timeline examples/timeline.yaml --compare evictionCost=1
# The recommender's pod wants a GPU that the NodePool does not allow, and counts as an outage all day.

# One replica of web serves 100 requests a second.
- {kind: hpa, deployment: web, series: requests.csv, target: 100, min: 2, max: 20}

# checkout is scaled by hand for the evening.
- {at: 17h, deployment: checkout, replicas: 4}
- {at: 22h30m, deployment: checkout, replicas: 1}

# A new version of search needs less memory.
- {at: 10h, kind: rollout, deployment: search, memory: 50%}

- {kind: cronJob, name: shop/reindex, schedule: "30 */8 * * *", runsFor: 20m, pods: 2, cpu: 2, memory: 4Gi}

# One zone sells out just before the peak.
- {at: 18h, kind: stockOut, zone: eu-west-1a, for: 45m}
