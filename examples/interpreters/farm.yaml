apiVersion: example.com/v1
kind: RenderFarm
metadata:
  name: night-shift
  namespace: default
spec:
  workers: 6
  worker:
    spec:
      containers:
        - name: render
          image: registry.example/render:3
          envFrom:
            - configMapRef: {name: scenes}
          resources:
            requests: {cpu: "2", memory: 4Gi}
