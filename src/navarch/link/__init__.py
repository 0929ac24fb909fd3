"""What a hub and an agent agree on: identities, messages, frames and the tunnel."""
