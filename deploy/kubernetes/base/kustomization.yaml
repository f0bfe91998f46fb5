# What cpu/ and gpu/ share. The two secrets are made by hand: see docs/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [coordinator.yaml, worker.yaml, budget.yaml, network.yaml]
labels:
  - pairs: {app.kubernetes.io/name: binfleet}
    includeTemplates: true
patches:
  - path: confined.yaml
    target: {kind: StatefulSet|Deployment}
