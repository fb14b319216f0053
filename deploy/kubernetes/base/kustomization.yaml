apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - deployment.yaml
  - disruption-budget.yaml
  - service.yaml

# The generated name carries a hash, so a change to the file rolls the pods.
configMapGenerator:
  - name: keyrail
    files: [keyrail.yaml]
