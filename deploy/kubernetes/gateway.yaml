# A StatefulSet, so that a gateway's spool outlives its pod. NGINX finds the pods through Redis.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: readnext-gateway
spec:
  serviceName: readnext-gateway
  podManagementPolicy: Parallel
  minReadySeconds: 5
  selector:
    matchLabels: &labels {app.kubernetes.io/name: readnext, app.kubernetes.io/component: gateway}
  template:
    metadata:
      labels: *labels
    spec:
      containers:
        - name: gateway
          image: readnext
          args: [gateway, --config=/etc/readnext/readnext.toml, "--listen=0.0.0.0:8071"]
          ports: [{name: http, containerPort: 8071}]
          envFrom: [{secretRef: {name: readnext}}]
          startupProbe: {tcpSocket: {port: http}, periodSeconds: 2, failureThreshold: 90}
          livenessProbe: {tcpSocket: {port: http}}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 2, timeoutSeconds: 3}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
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
      enableServiceLinks: false  # they would set READNEXT_* variables
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: *labels}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 2Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: readnext-gateway
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: readnext, app.kubernetes.io/component: gateway}
  ports: [{name: http, port: 8071}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: readnext-gateway
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: readnext-gateway}
  minReplicas: 2
  maxReplicas: 40
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: AverageValue, averageValue: 500m}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: readnext-gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: readnext, app.kubernetes.io/component: gateway}
