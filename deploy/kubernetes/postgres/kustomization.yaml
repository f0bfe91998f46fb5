# Makes cpu/ or gpu/ a fleet of three coordinators, on your own PostgreSQL and S3. The secret
# binfleet-storage names the two, and is made by hand: see docs/deploying.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [names.yaml, budget.yaml, network.yaml]
patches:
  - path: coordinator.yaml
  - path: worker.yaml
