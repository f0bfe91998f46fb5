# The fleet of gpu/, with three coordinators on PostgreSQL and S3.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../gpu]
components: [../postgres]
