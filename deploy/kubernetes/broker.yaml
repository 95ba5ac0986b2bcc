# One broker, on SQLite. docs/deploy.md tells how to make the secret encke-authority.
apiVersion: v1
kind: Service
metadata:
  name: encke-broker
spec:
  # With the pod's own address, callers reach its store directly, and not through its relay.
  clusterIP: None
  selector: {app: encke-broker}
  ports:
    - {name: grpc, port: 7411}
    - {name: web, port: 7412}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: encke-broker
spec:
  serviceName: encke-broker
  replicas: 1
  selector:
    matchLabels: {app: encke-broker}
  template:
    metadata:
      labels: {app: encke-broker}
    spec:
      # They would be variables that start with ENCKE_.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {fsGroup: 7411}
      containers:
        - name: broker
          image: encke
          imagePullPolicy: IfNotPresent
          args: [broker]
          env:
            - {name: ENCKE_LISTEN, value: "0.0.0.0:7411"}
            - {name: ENCKE_WEB, value: "0.0.0.0:7412"}
            - {name: ENCKE_STATE, value: /var/lib/encke/broker}
            - {name: ENCKE_AUTHORITY, value: /run/encke/authority.pem}
            - {name: ENCKE_LOG_FORMAT, value: json}
          ports:
            - {name: grpc, containerPort: 7411}
            - {name: web, containerPort: 7412}
          # It listens only once it has loaded its jobs.
          startupProbe:
            httpGet: &health {path: /healthz, port: web, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe: {httpGet: *health, periodSeconds: 2, timeoutSeconds: 5}
          livenessProbe: {httpGet: *health, timeoutSeconds: 15, failureThreshold: 6}
          resources:
            requests: {cpu: "1", memory: 2Gi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 7411
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: state, mountPath: /var/lib/encke}
            - {name: authority, mountPath: /run/encke, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: authority
          secret: {secretName: encke-authority, defaultMode: 0440}
        - {name: scratch, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
