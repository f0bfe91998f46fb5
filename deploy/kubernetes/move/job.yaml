apiVersion: batch/v1
kind: Job
metadata:
  name: binfleet-move
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: # As in base/confined.yaml.
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: binfleetd
          image: binfleet
          command: [binfleetd, move, --data-dir, /data/coordinator]
          envFrom: [{secretRef: {name: binfleet-storage}}]
          env:
            - {name: NVIDIA_VISIBLE_DEVICES, value: void}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 250m, memory: 2Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: data-binfleet-coordinator-0}
