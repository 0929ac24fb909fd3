"""A thin Kubernetes client, with discovery, informers and a work queue."""
