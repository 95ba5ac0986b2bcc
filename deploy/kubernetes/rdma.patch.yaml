# Gives the workers their nodes' RDMA ports, on a cluster that has the RDMA shared device plugin:
#
#   kubectl patch daemonset encke-worker --patch-file deploy/kubernetes/rdma.patch.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: encke-worker
spec:
  selector:
    matchLabels: {app: encke-worker}
  template:
    spec:
      # An RDMA port is found by its interface's address, which a pod's own network lacks.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      containers:
        - name: worker
          resources:
            # The name comes from the plugin's configuration.
            limits: {rdma/hca_shared_devices_a: "1"}
