apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - ../../base
  - scaled-object.yaml

configurations:
  - name-reference.yaml

patches:
  # KEDA owns the count, and each apply would otherwise reset it.
  - target: {kind: Deployment, name: keyrail}
    patch: |-
      - {op: remove, path: /spec/replicas}
