# A kind with no scale subresource and no pod template at spec.template, so conventions cannot read it.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: renderfarms.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: RenderFarm, plural: renderfarms}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          x-kubernetes-preserve-unknown-fields: true
