# Keeps the ScaledObject on its Deployment under a namePrefix or a nameSuffix.
nameReference:
  - kind: Deployment
    fieldSpecs:
      - kind: ScaledObject
        path: spec/scaleTargetRef/name
