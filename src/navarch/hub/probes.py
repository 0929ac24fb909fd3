from navarch.kube.probes import serve_probes

__all__ = ["serve_probes"]
