"""Decides what CronFederatedHPAs do at a given time."""
