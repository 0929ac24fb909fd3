"""Works out how many more pods a cluster can run, node by node and within its quotas."""
