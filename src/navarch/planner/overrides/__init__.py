"""Changes a manifest for one cluster, as overrides and patches ask."""
