# No eviction loses anything, but a book cannot be read unless it fits on the workers that are left.
# A lone coordinator has no budget, which would keep its node from ever being drained.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: binfleet-worker
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: binfleet, app.kubernetes.io/component: worker}
