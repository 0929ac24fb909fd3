"""The kinds of autoscaling.karmada.io, which scale a template by its load or by the clock."""
