apiVersion: apps/v1
kind: Deployment
metadata:
  name: binfleet-worker
spec:
  template:
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: binfleetd
          args: [--device, "cuda:0"] # A pod sees only its own GPU.
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {memory: 8Gi, nvidia.com/gpu: 1}
          volumeMounts:
            - {name: shared-memory, mountPath: /dev/shm} # The usual 64 MB is too little for NCCL.
      volumes:
        - name: shared-memory
          emptyDir: {medium: Memory, sizeLimit: 1Gi}
