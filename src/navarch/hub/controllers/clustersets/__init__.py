"""The controllers of ClusterSets, ServiceExports and ServiceImports."""
