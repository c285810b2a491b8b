apiVersion: apps/v1
kind: Deployment
metadata:
  name: h2n-trainer
spec:
  # One holds a bandit's lease and the other stands by.
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: trainer
  template:
    metadata:
      labels:
        app.kubernetes.io/component: trainer
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: trainer
      containers:
        - name: h2n
          image: h2n:0.3.0
          args: [trainer, --host, 0.0.0.0, --port, "8000"]
          # The second core and the third gibibyte are for the process that builds the neighbours.
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {cpu: "2", memory: 4Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: h2n-trainer
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: trainer
