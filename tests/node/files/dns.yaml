# The cluster's DNS. It forwards nothing, as there is nowhere to forward to.
# This CoreDNS is too old for the option `multicluster`, so it has the rewrite of docs/guides/cluster-sets.md.
apiVersion: v1
kind: ServiceAccount
metadata: {name: coredns, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: coredns}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: ServiceAccount, name: coredns, namespace: kube-system}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: coredns, namespace: kube-system}
data:
  Corefile: |
    .:53 {
        errors
        ready
        rewrite stop {
            name regex ^([^.]+)\.([^.]+)\.svc\.clusterset\.local\.$ derived-{1}.{2}.svc.cluster.local.
            answer name ^derived-([^.]+)\.([^.]+)\.svc\.cluster\.local\.$ {1}.{2}.svc.clusterset.local.
        }
        kubernetes cluster.local in-addr.arpa
    }
---
apiVersion: v1
kind: Service
metadata: {name: kube-dns, namespace: kube-system}
spec:
  clusterIP: 10.97.0.10
  selector: {k8s-app: kube-dns}
  ports:
    - {name: dns, port: 53, protocol: UDP}
    - {name: dns-tcp, port: 53, protocol: TCP}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system}
spec:
  selector:
    matchLabels: {k8s-app: kube-dns}
  template:
    metadata:
      labels: {k8s-app: kube-dns}
    spec:
      serviceAccountName: coredns
      dnsPolicy: Default
      containers:
        - name: coredns
          image: registry.k8s.io/coredns/coredns:v1.8.4
          args: [-conf, /etc/coredns/Corefile]
          resources: {requests: {cpu: 50m}}
          readinessProbe:
            httpGet: {port: 8181, path: /ready}
            timeoutSeconds: 60
          volumeMounts: [{name: config, mountPath: /etc/coredns}]
      volumes: [{name: config, configMap: {name: coredns}}]
