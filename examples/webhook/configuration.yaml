# Replace CA_BUNDLE with the base64 of the PEM certificate that verifies the server.
apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterWebhookConfiguration
metadata:
  name: render-farm
webhooks:
  - name: farms.example.com
    clientConfig:
      url: https://localhost:9443/interpret
      caBundle: CA_BUNDLE
    rules:
      - apiGroups: [example.com]
        apiVersions: [v1]
        kinds: [RenderFarm]
        operations:
          - InterpretReplica
          - ReviseReplica
          - InterpretDependency
          - Retain
          - InterpretStatus
          - InterpretHealth
          - AggregateStatus
    timeoutSeconds: 3
    interpreterContextVersions: [v1alpha1]
