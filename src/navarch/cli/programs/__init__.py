"""Commands that run a program: the hub, an agent, the dashboard, a local fleet and the chart's jobs."""
