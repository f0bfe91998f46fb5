apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: binfleet-coordinator
spec:
  template:
    spec:
      containers:
        - name: binfleetd
          env:
            - {name: BINFLEET_STAGING_LIMIT, value: 512MiB}
            - {name: BINFLEET_BACKLOG_LIMIT, value: 256MiB}
          resources:
            requests: {cpu: 250m, memory: 2Gi}
            limits: {memory: 2Gi}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 48Gi} # Twice --journal-limit, and five times the workers' cells.
