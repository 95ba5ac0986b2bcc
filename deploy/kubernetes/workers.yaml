# A worker on each node that has the label encke/worker=true.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: encke-worker
spec:
  selector:
    matchLabels: {app: encke-worker}
  template:
    metadata:
      labels: {app: encke-worker}
    spec:
      nodeSelector: {encke/worker: "true"}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      # It finishes its jobs and hands on its buffers first.
      terminationGracePeriodSeconds: 660
      # They would be variables that start with ENCKE_.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {fsGroup: 7411}
      containers:
        - name: worker
          image: encke
          imagePullPolicy: IfNotPresent
          args: [worker]
          env:
            - name: ENCKE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - {name: ENCKE_BROKER, value: "encke-broker:7411"}
            - {name: ENCKE_TOKEN, value: "@/run/encke/token"}
            - {name: ENCKE_STATE, value: /var/lib/encke/worker}
            - {name: ENCKE_READY_FILE, value: /tmp/ready}
            - {name: ENCKE_LOG_FORMAT, value: json}
          # There is no liveness probe: a worker that has lost its broker is right to wait for it.
          readinessProbe:
            exec: {command: [test, -e, /tmp/ready]}
            periodSeconds: 5
          resources:
            requests: {cpu: "1", memory: 16Gi}
            # For GPUs, add what their device plugin names, such as nvidia.com/gpu: 1.
            limits: {memory: 16Gi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 7411
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: state, mountPath: /var/lib/encke}
            - {name: token, mountPath: /run/encke, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: token
          secret: {secretName: encke-worker-token, defaultMode: 0440}
        - {name: state, emptyDir: {}}
        - {name: scratch, emptyDir: {}}
