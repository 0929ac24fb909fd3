"""A multi-cluster control plane for Kubernetes."""
