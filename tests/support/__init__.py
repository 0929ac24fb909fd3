"""What tests share: a client, waits, manifests and a handle on a local fleet."""
