apiVersion: v1
kind: Service
metadata:
  name: binfleet
spec:
  selector: {app.kubernetes.io/name: binfleet, app.kubernetes.io/component: coordinator}
  ports:
    - {name: grpc, port: 7460, appProtocol: tls}
    - {name: https, port: 7461, appProtocol: https}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: binfleet-coordinator
spec:
  replicas: 1 # A data directory has one. For more, see postgres/.
  serviceName: binfleet
  podManagementPolicy: Parallel # Otherwise a pod that never gets ready blocks its own repair.
  selector:
    matchLabels: &labels {app.kubernetes.io/name: binfleet, app.kubernetes.io/component: coordinator}
  template:
    metadata:
      labels: *labels
    spec:
      terminationGracePeriodSeconds: 30
      containers:
        - name: binfleetd
          image: binfleet
          command: [binfleetd, coordinator]
          env:
            - {name: BINFLEET_LISTEN, value: "0.0.0.0:7460"}
            - {name: BINFLEET_HTTP_LISTEN, value: "0.0.0.0:7461"}
            - {name: BINFLEET_CREDENTIALS, value: /keys}
            - {name: BINFLEET_DATA_DIR, value: /data/coordinator}
            - {name: BINFLEET_LOG_FORMAT, value: json}
            - {name: BINFLEET_TLS_CA, value: /keys/coordinator/ca.crt} # For the probes.
            - {name: NVIDIA_VISIBLE_DEVICES, value: void} # The CUDA image asks for all GPUs.
          ports:
            - {name: grpc, containerPort: 7460}
            - {name: https, containerPort: 7461}
          # Kubernetes' own gRPC probes cannot speak TLS. Waiting for a lead is no reason for a
          # restart, so only readiness asks whether it has led or reached one.
          startupProbe:
            exec: &alive {command: [binfleet, health, --alive]}
            timeoutSeconds: 5
            periodSeconds: 2
            failureThreshold: 900
          readinessProbe: {exec: {command: [binfleet, health]}, timeoutSeconds: 5}
          livenessProbe: {exec: *alive, timeoutSeconds: 5, failureThreshold: 12}
          resources:
            requests: {cpu: "4", memory: 20Gi}
            limits: {memory: 20Gi} # See the rule in docs/limits.md.
          volumeMounts:
            - {name: data, mountPath: /data}
            # With no subPath, so that changed grants reach the running process.
            - {name: keys, mountPath: /keys/coordinator, readOnly: true}
      volumes:
        - name: keys
          secret: {secretName: binfleet-coordinator, defaultMode: 288} # 0440
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 672Gi} # Twice --journal-limit, and five times two 80 GB GPUs' cells.
