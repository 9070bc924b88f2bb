apiVersion: apps/v1
kind: Deployment
metadata:
  name: readnext-nginx
spec:
  replicas: 2
  selector:
    matchLabels: &labels {app.kubernetes.io/name: readnext, app.kubernetes.io/component: nginx}
  template:
    metadata:
      labels: *labels
    spec:
      containers:
        - name: nginx
          image: readnext
          args: [nginx, --config=/etc/readnext/readnext.toml]
          ports: [{name: http, containerPort: 8070}]
          envFrom: [{secretRef: {name: readnext}}]
          startupProbe: {tcpSocket: {port: http}, periodSeconds: 2, failureThreshold: 90}
          livenessProbe: {tcpSocket: {port: http}}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 2, timeoutSeconds: 3}
          lifecycle:
            preStop: {exec: {command: [sleep, "5"]}}  # until the Service has let go
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {cpu: "8", memory: 1Gi}  # a process for every four CPUs, however many the node has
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
---
apiVersion: v1
kind: Service
metadata:
  name: readnext
spec:
  selector: {app.kubernetes.io/name: readnext, app.kubernetes.io/component: nginx}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: readnext-nginx
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: readnext, app.kubernetes.io/component: nginx}
