# No policy selects the ConfigMap. It follows the Deployment to member1 and member3.
apiVersion: v1
kind: ConfigMap
metadata:
  name: greeting
data:
  GREETING: hello
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: greeter
spec:
  replicas: 1
  selector:
    matchLabels: {app: greeter}
  template:
    metadata:
      labels: {app: greeter}
    spec:
      containers:
        - name: web
          image: nginx:1.27
          resources:
            requests: {cpu: 100m}
          envFrom:
            - configMapRef: {name: greeting}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: greeter
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: greeter}
  propagateDeps: true
  placement:
    clusterAffinity:
      exclude: [member2]
