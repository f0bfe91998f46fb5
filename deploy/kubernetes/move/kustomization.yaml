# Moves the books of a stopped cpu/ or gpu/ fleet to the servers that binfleet-storage names.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [job.yaml]
images:
  - {name: binfleet, newName: binfleet, newTag: cpu} # The fleet's image.
