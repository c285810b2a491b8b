apiVersion: apps/v1
kind: Deployment
metadata:
  name: h2n-api
spec:
  # A rollout cannot count on a spare GPU, so an old pod goes before a new one comes.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      # Features are compiled for the CPU here too.
      initContainers:
        - name: compile
          image: h2n:0.3.0-cuda
      containers:
        - name: h2n
          image: h2n:0.3.0-cuda
          env:
            - {name: H2N_DEVICE, value: cuda}
            # Where GKE mounts the driver. Other clusters put it on the usual path.
            - {name: LD_LIBRARY_PATH, value: /usr/local/nvidia/lib64}
          resources:
            requests: {memory: 3Gi}
            limits: {memory: 6Gi, nvidia.com/gpu: 1}
