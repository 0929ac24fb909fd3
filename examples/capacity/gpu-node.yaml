# A node with six GPUs, for a member of the local fleet, which simulates its pods.
apiVersion: v1
kind: Node
metadata:
  name: gpu-1
  labels: {accelerator: large}
spec:
  taints:
    - {key: nvidia.com/gpu, effect: NoSchedule}
status:
  allocatable: {cpu: "32", memory: 128Gi, pods: "110", nvidia.com/gpu: "6"}
  conditions:
    - {type: Ready, status: "True"}
