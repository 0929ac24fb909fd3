# A workload with several pod templates. It goes whole, never divided.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: train
  namespace: default
spec:
  pytorchReplicaSpecs:
    Master:
      template:
        spec:
          containers:
            - name: pytorch
              image: registry.example/train:1
              resources:
                requests: {cpu: "2", memory: 8Gi}
    Worker:
      replicas: 4
      template:
        spec:
          containers:
            - name: pytorch
              image: registry.example/train:1
              resources:
                limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: 1}
