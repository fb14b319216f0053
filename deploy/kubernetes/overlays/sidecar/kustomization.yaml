apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - ../../base

configMapGenerator:
  - name: keyrail
    behavior: replace
    files: [keyrail.yaml]
  # A real service has its code in its image.
  - name: billing
    files: [billing.py]

patches:
  - path: deployment.yaml
