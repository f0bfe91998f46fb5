# A small fleet of CPU workers, which fits a cluster on a laptop.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
images:
  - {name: binfleet, newName: binfleet, newTag: cpu} # newName is where you have pushed it.
patches:
  - path: coordinator.yaml
  - path: worker.yaml
