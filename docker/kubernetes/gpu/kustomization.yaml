# One GPU for each API pod; the cluster needs NVIDIA's device plugin. The trainers stay on CPUs,
# since a standby would hold a GPU idle.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - ../base

patches:
  - path: api.yaml
