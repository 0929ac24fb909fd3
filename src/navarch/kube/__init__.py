"""A thin Kubernetes client, with discovery, informers and a work queue."""

from navarch.kube.client import Client
from navarch.kube.config.connection import Connection
from navarch.kube.config.kubeconfig import load_kubeconfig
from navarch.kube.discovery import Catalog, discover
from navarch.kube.errors import ApiError, ConflictError, KubeError, NotFoundError, UnreachableError
from navarch.kube.resources import Resource
from navarch.kube.runtime.informer import Informer, Name
from navarch.kube.runtime.queue import WorkQueue

__all__ = [
    "ApiError",
    "Catalog",
    "Client",
    "ConflictError",
    "Connection",
    "Informer",
    "KubeError",
    "Name",
    "NotFoundError",
    "Resource",
    "UnreachableError",
    "WorkQueue",
    "discover",
    "load_kubeconfig",
]
