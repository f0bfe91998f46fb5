# It stays a StatefulSet for its pods' names alone.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: binfleet-coordinator
spec:
  replicas: 3 # worker.yaml lists them.
  serviceName: binfleet-all
  volumeClaimTemplates: null
  template:
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: binfleet, app.kubernetes.io/component: coordinator}
      containers:
        - name: binfleetd
          envFrom: [{secretRef: {name: binfleet-storage}}]
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            # Its name comes only once it is ready, and DNS caches would keep its last address.
            - {name: BINFLEET_ADVERTISE, value: "$(POD_IP):7460"}
            - {name: BINFLEET_DATA_DIR, $patch: delete}
            - {name: BINFLEET_SPILL_DIR, value: /data}
            - {name: BINFLEET_SPILL_LIMIT, value: 8GiB}
          resources:
            requests: {ephemeral-storage: 8Gi}
      volumes:
        - name: data
          # A pod that passes this is evicted, and a change of role briefly leaves it two spill files.
          emptyDir: {sizeLimit: 17Gi}
