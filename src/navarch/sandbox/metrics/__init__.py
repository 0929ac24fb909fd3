"""The metrics APIs of the local fleet's members, answered from the annotations of simulated objects."""
