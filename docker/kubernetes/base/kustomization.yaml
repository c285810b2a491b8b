# Needs a Secret named h2n with H2N_DATABASE_URL, H2N_REDIS_URL, H2N_API_KEY and H2N_ADMIN_KEY: see docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - api.yaml
  - trainer.yaml

labels:
  - pairs:
      app.kubernetes.io/name: h2n
    includeSelectors: true

patches:
  - path: pod.yaml
    target:
      kind: Deployment

configMapGenerator:
  - name: h2n
    literals:
      - H2N_DEVICE=cpu
      - NUMBA_CACHE_DIR=/tmp
