# Gives each ready coordinator a name. A caller with the list of these leaves a lost node within
# seconds, where a connection through the Service `binfleet` hangs for up to a minute.
apiVersion: v1
kind: Service
metadata:
  name: binfleet-all
  labels: {app.kubernetes.io/name: binfleet}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: binfleet, app.kubernetes.io/component: coordinator}
  ports:
    - {name: grpc, port: 7460, appProtocol: tls}
    - {name: https, port: 7461, appProtocol: https}
