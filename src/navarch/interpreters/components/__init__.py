"""The shipped interpreters of workloads with several pod templates, written from each project's API."""
