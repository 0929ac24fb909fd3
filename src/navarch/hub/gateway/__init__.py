"""The hub's extension API server, through which agents link up and people reach members."""
