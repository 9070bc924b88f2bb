# Apart from the models, so that none can delay a withdrawal.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: readnext-catalogue
spec:
  replicas: 2
  selector:
    matchLabels: &labels {app.kubernetes.io/name: readnext, app.kubernetes.io/component: catalogue}
  template:
    metadata:
      labels: *labels
    spec:
      containers:
        - name: catalogue
          image: readnext
          args: [worker, --config=/etc/readnext/readnext.toml, --pulse=/data/pulse, catalogue]
          envFrom: [{secretRef: {name: readnext}}]
          startupProbe: {exec: {command: [test, -e, /data/pulse]}, periodSeconds: 2, failureThreshold: 150}
          livenessProbe: {exec: {command: [sh, -c, "find /data/pulse -mmin -2 | grep -q ."]}}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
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
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: readnext-catalogue
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: readnext, app.kubernetes.io/component: catalogue}
