# Every member, also one that joins later, shares exported Services with the others.
apiVersion: navarch.io/v1alpha1
kind: ClusterSet
metadata:
  name: fleet
spec:
  clusters: {}
