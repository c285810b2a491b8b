apiVersion: apps/v1
kind: Deployment
metadata:
  name: h2n-api
spec:
  # No `replicas`: the autoscaler owns the count, and applying this file again must not reset it.
  selector:
    matchLabels:
      app.kubernetes.io/component: api
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: api
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: api
      # The scoring kernel is compiled for the node's processor, so the image cannot bring it. In a Ready pod those
      # 40 busy seconds would count as load, and the autoscaler would add pods, which compile too.
      initContainers:
        - name: compile
          image: h2n:0.3.0
          command: [python, -c, "import h2n; h2n.Bandit(device='cpu')"]
          envFrom:
            - configMapRef:
                name: h2n
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      containers:
        - name: h2n
          image: h2n:0.3.0
          args: [serve, --no-trainer, --workers, "1", --host, 0.0.0.0, --port, "8000"]
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {cpu: "2", memory: 2Gi}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            # Keep answering until every node has taken this pod out of the Service.
            preStop:
              exec:
                command: [sleep, "5"]
---
apiVersion: v1
kind: Service
metadata:
  name: h2n-api
spec:
  selector:
    app.kubernetes.io/component: api
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: h2n-api
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: h2n-api}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    # A worker is full at about one core, and a pod requests one for each.
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: h2n-api
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: api
