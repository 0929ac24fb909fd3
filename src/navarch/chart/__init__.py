"""The jobs that the hub's chart runs on its host: etcd snapshots and certificate renewal."""
