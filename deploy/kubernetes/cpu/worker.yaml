apiVersion: apps/v1
kind: Deployment
metadata:
  name: binfleet-worker
spec:
  template:
    spec:
      containers:
        - name: binfleetd
          args: [--device, cpu]
          # Its cells may take 80% of the memory limit, and it starts a thread for each core.
          resources:
            requests: {cpu: 250m, memory: 2Gi}
            limits: {cpu: "4", memory: 2Gi}
