# These take effect only where the cluster's network plugin enforces them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: binfleet-coordinator
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: binfleet, app.kubernetes.io/component: coordinator}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: binfleet, app.kubernetes.io/component: worker}
      ports: [{port: 7460}]
    # Jobs and Prometheus: a pod of this namespace, or a whole namespace, that has the label.
    - from:
        - podSelector: {matchLabels: {binfleet-client: "true"}}
        - namespaceSelector: {matchLabels: {binfleet-client: "true"}}
      ports: [{port: 7460}, {port: 7461}]
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: binfleet, app.kubernetes.io/component: worker}
      ports: [{port: 7460}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: binfleet-worker
spec:
  podSelector: &workers
    matchLabels: {app.kubernetes.io/name: binfleet, app.kubernetes.io/component: worker}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector: &coordinator
            matchLabels: {app.kubernetes.io/name: binfleet, app.kubernetes.io/component: coordinator}
      ports: [{port: 7460}]
    # NCCL picks its own ports, and has no authentication. This rule is all that guards it.
    - from: [{podSelector: *workers}]
  egress:
    - to: [{podSelector: *coordinator}]
      ports: [{port: 7460}]
    - to: [{podSelector: *workers}]
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}] # To look up the coordinator.
