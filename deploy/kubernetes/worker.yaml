apiVersion: apps/v1
kind: Deployment
metadata:
  name: readnext-worker
spec:
  selector:
    matchLabels: &labels {app.kubernetes.io/name: readnext, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: *labels
    spec:
      containers:
        - name: worker
          image: readnext
          args: [worker, --config=/etc/readnext/readnext.toml, --pulse=/data/pulse, archive, models, statistics]
          envFrom: [{secretRef: {name: readnext}}]
          startupProbe: {exec: {command: [test, -e, /data/pulse]}, periodSeconds: 2, failureThreshold: 150}
          livenessProbe: {exec: {command: [sh, -c, "find /data/pulse -mmin -2 | grep -q ."]}}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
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
# The metric is recorded by deploy/prometheus/rules.yaml, and served to Kubernetes by prometheus-adapter.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: readnext-worker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: readnext-worker}
  minReplicas: 2
  maxReplicas: 16
  metrics:
    - type: External
      external:
        metric: {name: readnext_worker_lag_seconds}
        target: {type: Value, value: "5"}
    - type: Resource  # lag is nil until workers are overrun, so alone it would scale them down too far
      resource: {name: cpu, target: {type: AverageValue, averageValue: 600m}}
  behavior:  # each change moves some jobs, which then have to catch up
    scaleUp: {stabilizationWindowSeconds: 60, policies: [{type: Pods, value: 2, periodSeconds: 120}]}
    scaleDown: {stabilizationWindowSeconds: 900, policies: [{type: Pods, value: 1, periodSeconds: 300}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: readnext-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: readnext, app.kubernetes.io/component: worker}
