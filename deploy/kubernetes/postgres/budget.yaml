# One coordinator is enough to serve, so the fleet outlasts a lost node during an eviction.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: binfleet-coordinator
  labels: {app.kubernetes.io/name: binfleet}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: binfleet, app.kubernetes.io/component: coordinator}
