"""Chooses a template's clusters and shares out its replicas: filter, then spread, then divide."""

from navarch.plan.scheduling.model import Candidate, Demand, Schedule
from navarch.plan.scheduling.placements import divides, placement_differs
from navarch.plan.scheduling.scheduler import schedule

__all__ = ["Candidate", "Demand", "Schedule", "divides", "placement_differs", "schedule"]
