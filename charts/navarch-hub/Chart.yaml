apiVersion: v2
name: navarch-hub
description: A Navarch hub, with an API server, a controller manager and an etcd of its own
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
