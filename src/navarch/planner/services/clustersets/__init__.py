"""Decisions about ClusterSets, and about the ServiceImports that ServiceExports call for."""
