# Items of a binding's status.aggregatedStatus, for `navarch interpret --status-file`.
clusterName: member1
applied: true
status: {busy: 4, caughtUp: true}
---
clusterName: member2
applied: true
status: {busy: 1, caughtUp: true}
