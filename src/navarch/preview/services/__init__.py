"""What `explain` and `plan` say of shared Services."""
