site_name: Navarch
theme:
  name: readthedocs
  highlightjs: false  # It would be loaded from another site.
use_directory_urls: false  # So that the site also works from the file system.
hooks: [docgen/hooks.py]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - tutorial.md
  - concepts.md
  - Guides:
      - guides/local-fleet.md
      - guides/install.md
      - guides/hub.md
      - guides/members.md
      - guides/connections.md
      - guides/placement.md
      - guides/overrides.md
      - guides/order.md
      - guides/failover.md
      - guides/capacity.md
      - guides/autoscaling.md
      - guides/scheduled-scaling.md
      - guides/services.md
      - guides/cluster-sets.md
      - guides/teams.md
      - guides/quotas.md
      - guides/add-ons.md
      - guides/plan.md
      - guides/pipeline.md
      - guides/gitops.md
      - guides/rollouts.md
      - guides/releases.md
      - guides/moves.md
      - guides/retained-data.md
      - guides/troubleshooting.md
      - guides/dashboard.md
      - guides/live-objects.md
      - guides/proxy.md
      - guides/doctor.md
      - guides/backup.md
      - guides/snapshots.md
      - guides/several-hubs.md
      - guides/adopting.md
      - guides/karmada.md
      - guides/kubestellar.md
      - guides/clusternet.md
  - Reference:
      - Commands: reference/commands.md
      - Kinds: reference/kinds.md
      - Labels: reference/labels.md
      - Conditions: reference/conditions.md
      - Metrics: reference/metrics.md
      - reference/delivery.md
      - reference/status.md
      - reference/events.md
      - reference/interpreters.md
      - reference/webhooks.md
      - reference/helm-releases.md
      - reference/overlap.md
      - reference/admission.md
      - reference/security.md
      - reference/performance.md
  - Development:
      - development/architecture.md
      - development/contributing.md
      - development/link.md
      - development/faults.md
      - development/node.md
