apiVersion: apps/v1
kind: Deployment
metadata:
  name: readnext-dashboard
spec:
  replicas: 1
  selector:
    matchLabels: &labels {app.kubernetes.io/name: readnext, app.kubernetes.io/component: dashboard}
  template:
    metadata:
      labels: *labels
    spec:
      containers:
        - name: dashboard
          image: readnext
          args: [dashboard, --config=/etc/readnext/readnext.toml, "--listen=0.0.0.0:8071"]
          ports: [{name: http, containerPort: 8071}]
          envFrom: [{secretRef: {name: readnext}}]
          startupProbe: {tcpSocket: {port: http}, periodSeconds: 2, failureThreshold: 90}
          livenessProbe: {tcpSocket: {port: http}}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/readnext, readOnly: true}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: readnext}}
        - {name: tmp, emptyDir: {}}
        - {name: data, emptyDir: {}}
      enableServiceLinks: false  # they would set READNEXT_* variables
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: *labels}}
