apiVersion: apps/v1
kind: Deployment
metadata:
  name: binfleet-worker
spec:
  replicas: 2 # Change it at any time: a worker has no disk, and its shards move.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1} # There may be no GPU to spare.
  selector:
    matchLabels: &labels {app.kubernetes.io/name: binfleet, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: *labels
    spec:
      # It hands over its shards for up to 20 s. A kill loses nothing, but makes reads wait longer.
      terminationGracePeriodSeconds: 30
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
            - {name: BINFLEET_LOG_FORMAT, value: json}
            - {name: BINFLEET_TLS_CA, value: /keys/worker/ca.crt} # For the probes.
          ports:
            - {name: grpc, containerPort: 7460}
          # The driver may first compile the kernels, which gets ten minutes. Waiting for the
          # coordinator is no reason for a restart, so only readiness asks whether it has joined.
          startupProbe:
            exec: &alive {command: [binfleet, health, worker, --alive]}
            timeoutSeconds: 5
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe: {exec: *alive, timeoutSeconds: 5, failureThreshold: 12}
          readinessProbe:
            exec: {command: [binfleet, health, worker]}
            timeoutSeconds: 5
          volumeMounts:
            - {name: keys, mountPath: /keys/worker, readOnly: true}
      volumes:
        - name: keys
          secret: {secretName: binfleet-worker, defaultMode: 288} # 0440
