"""Chooses a template's clusters and divides its replicas: filter, then spread, then divide."""

from navarch.planner.scheduling.model import Candidate, Demand, Schedule
from navarch.planner.scheduling.placements import divides, placement_differs
from navarch.planner.scheduling.room.needs import Needs, PodNeeds, Pods
from navarch.planner.scheduling.scheduler import schedule

__all__ = [
    "Candidate",
    "Demand",
    "Needs",
    "PodNeeds",
    "Pods",
    "Schedule",
    "divides",
    "placement_differs",
    "schedule",
]
