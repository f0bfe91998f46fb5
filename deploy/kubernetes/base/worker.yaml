apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: binfleet-worker
spec:
  replicas: 2 # Drain a worker before you lower this: see docs/operations.md.
  serviceName: binfleet-worker # Only a name: nothing looks a worker up.
  podManagementPolicy: Parallel
  selector:
    matchLabels: &labels {app.kubernetes.io/name: binfleet, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: *labels
    spec:
      # To save its books. A kill loses nothing, but slows the next start.
      terminationGracePeriodSeconds: 300
      containers:
        - name: binfleetd
          image: binfleet
          command: [binfleetd, worker]
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            # The coordinator calls a worker before it lets it join. A headless service would have
            # no name for the pod until it is ready, and DNS caches would keep its last address.
            - {name: BINFLEET_ADVERTISE, value: "$(POD_IP):7460"}
            - {name: BINFLEET_COORDINATOR, value: "binfleet:7460"}
            - {name: BINFLEET_LISTEN, value: "0.0.0.0:7460"}
            - {name: BINFLEET_CREDENTIALS, value: /keys}
            - {name: BINFLEET_DATA_DIR, value: /data/worker}
            - {name: BINFLEET_LOG_FORMAT, value: json}
            - {name: BINFLEET_TLS_CA, value: /keys/worker/ca.crt} # For the probes.
          ports:
            - {name: grpc, containerPort: 7460}
          # It answers once its checkpoints are loaded, which gets half an hour. Waiting for the
          # coordinator is no reason for a restart, so only readiness asks whether it has joined.
          startupProbe:
            exec: &alive {command: [binfleet, health, worker, --alive]}
            timeoutSeconds: 5
            periodSeconds: 2
            failureThreshold: 900
          livenessProbe: {exec: *alive, timeoutSeconds: 5, failureThreshold: 12}
          readinessProbe:
            exec: {command: [binfleet, health, worker]}
            timeoutSeconds: 5
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: keys, mountPath: /keys/worker, readOnly: true}
      volumes:
        - name: keys
          secret: {secretName: binfleet-worker, defaultMode: 288} # 0440
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 200Gi} # Three times the cells of an 80 GB GPU.
