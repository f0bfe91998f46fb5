# Adds to the coordinators' policy in base/. Workers reach the store through a coordinator.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: binfleet-postgres
  labels: {app.kubernetes.io/name: binfleet}
spec:
  podSelector: &coordinators
    matchLabels: {app.kubernetes.io/name: binfleet, app.kubernetes.io/component: coordinator}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{podSelector: *coordinators}]
      ports: [{port: 7460}]
  egress:
    - to: [{podSelector: *coordinators}]
      ports: [{port: 7460}]
    # PostgreSQL and S3, anywhere. Put your servers' ports here, and their addresses in a `to`.
    - ports: [{port: 5432}, {port: 443}]
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
