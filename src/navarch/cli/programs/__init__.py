"""Commands that run a program: the hub, the dashboard, a local fleet and the chart's jobs."""
