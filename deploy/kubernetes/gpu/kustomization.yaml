# A worker for each of `replicas` GPUs. It needs NVIDIA's device plugin.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
images:
  - {name: binfleet, newName: binfleet, newTag: cuda} # newName is where you have pushed it.
patches:
  - path: worker.yaml
