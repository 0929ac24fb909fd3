"""What `explain` and `plan` say of autoscalers."""
