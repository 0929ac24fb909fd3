"""The parts that a controller process is built from: informers, queues, a lease and probes."""
