# A Prometheus rule file. The label `cluster`, where there is one, keeps several clusters apart.
groups:
  - name: tenon
    rules:
      - alert: TenonDown
        expr: absent(tenon_build_info)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Tenon is scraped
          description: Unless only the scrape is broken, pending pods get no nodes. Look at Tenon's pods and logs.
      - alert: TenonHasNoLeader
        expr: max by (cluster) (tenon_leader + tenon_dry_run) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Tenon runs, but no replica leads
          description: Karpenter still holds the Lease, or Tenon cannot write it. `tenon preflight` says who holds it.
      - alert: TenonHasARival
        expr: max by (cluster) (tenon_rival) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Another autoscaler leads beside Tenon
          description: Voluntary disruption has stopped, and both may launch for one pod. Stop one. The log names the Lease.
      - alert: TenonViewIsStale
        expr: max by (cluster) (tenon_stale) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Tenon cannot watch the cluster
          description: Voluntary disruption has stopped, and pending pods may go unseen. The log names the watch.
      - alert: TenonPodPending
        expr: max by (cluster) (tenon_oldest_pending_pod_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A pod has had no node for {{ $value | humanizeDuration }}
          description: "`tenon explain pod` says what each NodePool lacks."
      - alert: TenonPodGated
        expr: max by (cluster) (tenon_oldest_gated_pod_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A pod has been at Tenon's scheduling gate for {{ $value | humanizeDuration }}
          description: Gates are lifted within seconds, so Tenon's writes to pods are failing. The log says why.
      - alert: TenonLaunchesFail
        expr: sum by (cluster, error) (increase(karpenter_cloudprovider_errors_total{method="Create"}[15m])) > 3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Launches keep failing
          description: The events of the NodeClaims have the cloud's answer.
      - alert: TenonNodeStuckDeleting
        expr: max by (cluster) (tenon_oldest_deleting_node_seconds) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A node has been deleting for {{ $value | humanizeDuration }}
          description: A PodDisruptionBudget, do-not-disrupt or a volume holds it. See `tenon explain node`.
      - alert: TenonStepsUndone
        expr: sum by (cluster, nodepool) (increase(tenon_steps_total{result="undone"}[1h])) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Steps in NodePool {{ $labels.nodepool }} keep being undone
          description: "`tenon explain nodepool` lists the latest steps and how each ended."
      - alert: TenonSteeringMisses
        expr: |
          sum by (cluster) (increase(tenon_steered_pods_total{result="miss"}[1h]))
            > sum by (cluster) (increase(tenon_steered_pods_total{result="hit"}[1h])) + 20
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Most moved pods land elsewhere than planned
          description: Savings take more restarts. A scheduler profile that ignores preferred node affinity does this.
      - alert: TenonNodePoolNearLimit
        expr: |
          max by (cluster, nodepool, resource_type) (karpenter_nodepools_usage / (karpenter_nodepools_limit > 0)) > 0.9
        for: 15m
        labels: {severity: info}
        annotations:
          summary: NodePool {{ $labels.nodepool }} uses {{ $value | humanizePercentage }} of its {{ $labels.resource_type }} limit
          description: At the limit, its pods stay pending.
      - alert: TenonLeftPaused
        expr: max by (cluster) (tenon_paused) == 1
        for: 24h
        labels: {severity: info}
        annotations:
          summary: Tenon has been paused for a day
          description: Nothing is consolidated, and no drifted node is replaced, until `tenon resume`.
