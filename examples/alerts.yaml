# Prometheus alert rules for a Navarch hub.
groups:
  - name: navarch
    rules:
      - alert: NavarchHasNoLeader
        expr: absent(navarch_leader == 1)
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "No hub replica leads, so nothing is delivered."}
      - alert: NavarchHoldsRemovals
        expr: navarch_removals_held > 0
        labels: {severity: critical}
        annotations: {summary: "The deletion brake holds removals. Run navarch brake."}
      - alert: NavarchHoldsARestore
        expr: navarch_restore_held > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Restore mode holds every write to members. Run navarch restore plan."}
      - alert: NavarchClusterNotReady
        expr: navarch_clusters{ready="false"} > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Some members are not Ready. Run navarch status."}
      - alert: NavarchDeliveryFails
        expr: navarch_errors > 0 or navarch_bindings_unscheduled > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Some objects cannot be placed or delivered. Run navarch status."}
      - alert: NavarchDeliveryIsSlow
        expr: histogram_quantile(0.9, rate(navarch_delivery_seconds_bucket[10m])) > 15
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "A tenth of deliveries take longer than 15 s."}
  # From kube-state-metrics on the host, for the release navarch. A job that never succeeded counts from its creation.
  - name: navarch-chart
    rules:
      - alert: NavarchSnapshotsAreStale
        expr: >-
          time() - max by (namespace, cronjob) (
            {__name__=~"kube_cronjob_(status_last_successful_time|created)", cronjob="navarch-snapshot"}
          ) > 13 * 3600
        labels: {severity: warning}
        annotations: {summary: "The hub's etcd has no recent snapshot. Run navarch doctor."}
      - alert: NavarchRenewalFails
        expr: >-
          time() - max by (namespace, cronjob) (
            {__name__=~"kube_cronjob_(status_last_successful_time|created)", cronjob="navarch-renewal"}
          ) > 3600
        labels: {severity: warning}
        annotations: {summary: "The job that renews the hub's certificates does not succeed. Run navarch doctor."}
