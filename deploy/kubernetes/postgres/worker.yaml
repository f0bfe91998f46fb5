apiVersion: apps/v1
kind: Deployment
metadata:
  name: binfleet-worker
spec:
  template:
    spec:
      containers:
        - name: binfleetd
          env:
            - name: BINFLEET_COORDINATOR
              value: "binfleet-coordinator-0.binfleet-all:7460,\
                binfleet-coordinator-1.binfleet-all:7460,\
                binfleet-coordinator-2.binfleet-all:7460"
