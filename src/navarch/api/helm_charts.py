"""Clusternet's HelmChart: a template that stands for one Helm release on each of its clusters."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from navarch.api.conditions import Condition
from navarch.api.fields import DNS_LABEL, SHORT, Count, Name, Pointer, checked, stored_default
from navarch.api.model import Metadata, Model, Rule

CHART_READY = "Ready"
"""Condition on a HelmChart. Whether every cluster has a current, healthy release.

- `Available`: it has.
- `Progressing`: the chart is being fetched, or some release is on its way.
- `ChartNotFound`: the chart cannot be fetched, or the hub cannot store it. The hub keeps trying.
- `Failing`: Helm or an object of the release fails. The message names the clusters and causes.
- `RemovalHeld`: the deletion brake holds an edit that removes objects.
- `NoPolicy`: nothing places the chart.
- Any reason of the binding's `Scheduled` or `Dispatching`, such as `RenderFailed` for bad values.
"""

PINS = "navarch.io/pins"
"""Annotation on templates, by `navarch export`. On a HelmChart, its status.pins as JSON, for the next hub."""

REPOSITORY = r"^(https?|oci)://[^\s@?#/]+(/[^\s?#]*)?$"
BAD_REPOSITORY = "repo must be an http://, https:// or oci:// URL, with any credentials in chartPullSecret"
DEFAULT_TIMEOUT_SECONDS = 300
_MAX_RELEASE_NAME = 53


class PullSecret(Model, frozen=True, kw_only=True):
    """PullSecret refers to the Secret with which a chart is fetched."""

    name: str = ""
    """Name of the Secret. It has username and password or .dockerconfigjson, and may have ca.crt for a
    private CA, and tls.crt and tls.key for a client certificate.
    """
    namespace: str = ""
    """Namespace of the Secret. It can only be the HelmChart's own."""


class ValuesSource(Model, frozen=True, kw_only=True):
    """ValuesSource refers to values in a Secret of the HelmChart's namespace. They are never shown."""

    secret_name: Annotated[Name, Meta(max_length=253)]
    """Name of the Secret."""
    key: Annotated[Name, Meta(max_length=253)] = "values.yaml"
    """Key in the Secret. It holds a YAML map of values, or with targetPath one string."""
    target_path: Pointer | None = None
    """JSON pointer of the value that the key's text becomes, such as /auth/password."""
    optional: bool = False
    """Whether to go on without the Secret or its key. Otherwise the releases are held until it exists."""
    trust_team: bool = False
    """Whether a team that has a RoleBinding in the namespace may set any value through this Secret, and so
    run anything on the members. Otherwise a Secret there gives only a plain word, at a targetPath.
    """


class HelmSwitches(Model, frozen=True, kw_only=True):
    """HelmSwitches say how Helm installs and upgrades a release."""

    create_namespace: bool = True
    """Whether the target namespace is created if it is missing."""
    atomic: bool = False
    """Whether a first install that fails is uninstalled."""
    upgrade_atomic: bool = False
    """Whether an upgrade that fails is rolled back."""
    replace: bool = False
    """Whether an install reuses the name of a release that was uninstalled with its history kept."""
    force: bool = False
    """Whether an upgrade replaces objects, and does not patch them."""
    wait: bool = False
    """Whether Helm waits until the release's objects are ready."""
    wait_for_job: bool = False
    """Whether Helm also waits until the release's Jobs are complete."""
    skip_crds: bool = field(default=False, name="skipCRDs")
    """Whether the CRDs in the chart's crds folder are left out."""
    replace_crds: bool = field(default=False, name="replaceCRDs")
    """Whether those CRDs are updated too. Helm alone only creates them."""
    disable_hooks: bool = False
    """Whether the chart's hooks are left out."""


class HelmChartSpec(HelmSwitches, frozen=True, kw_only=True):
    """HelmChartSpec describes a chart, its values, and how Helm installs it."""

    repo: Annotated[str, Meta(max_length=2048), checked(f"self.matches(r'{REPOSITORY}')", BAD_REPOSITORY)]
    """URL of the repository: http://, https:// or oci://. An OCI chart is at repo/chart."""
    chart: Annotated[str, Meta(pattern="^[A-Za-z0-9][-A-Za-z0-9_./]*$", max_length=253)]
    """Name of the chart in the repository."""
    version: Annotated[str, Meta(max_length=256)] = ""
    """Version of the chart, or a range. Empty means the latest. It is looked up once for all clusters, and
    again only when repo, chart or version changes.
    """
    chart_pull_secret: PullSecret = PullSecret()
    """Secret with the credentials and the CA of the repository."""
    plain_http: bool = field(default=False, name="plainHTTP")
    """Whether an OCI registry is reached without TLS."""
    target_namespace: Annotated[str, Meta(pattern=f"^{DNS_LABEL}$", max_length=63)]
    """Namespace of the release on each member."""
    values: dict[str, Any] = {}
    """Values for every cluster. Overrides are applied to these, and the result is merged over valuesFrom."""
    values_from: Annotated[tuple[ValuesSource, ...], SHORT] = ()
    """Secrets with values. A later one is merged over an earlier one."""
    timeout_seconds: Count = DEFAULT_TIMEOUT_SECONDS
    """Time that Helm waits for each hook, and for the objects. Zero means the default."""


class ChartSource(Model, frozen=True, kw_only=True):
    """ChartSource is a chart as a spec or an override asks for it."""

    repo: str
    """URL of the repository."""
    chart: str
    """Name of the chart."""
    version: str = ""
    """Version or range that is asked for."""

    def __str__(self) -> str:
        return f"{self.chart} {self.version}".strip() + f" from {self.repo}"


class Pin(Model, frozen=True, kw_only=True):
    """Pin is the archive that a source was found to mean, or the reason why there is none yet."""

    source: ChartSource
    """Chart that is asked for."""
    version: str = ""
    """Exact version of the archive."""
    digest: str = ""
    """SHA-256 of the archive, which the hub keeps."""
    error: str = ""
    """Why the last attempt to fetch the chart failed."""


class ReleaseCounts(Model, frozen=True, kw_only=True):
    """ReleaseCounts holds totals over the releases of a chart."""

    desired: int
    """Number of clusters that the chart is placed on."""
    updated: int
    """Number of releases that have the chart and values that their cluster is to have now."""
    ready: int
    """Number of those that are healthy."""


class HelmChartStatus(Model, frozen=True, kw_only=True):
    """HelmChartStatus is the observed state of a chart and its releases."""

    observed_generation: int = 0
    """Generation of the HelmChart that this status describes."""
    phase: Literal["Found", "NotFound"] | None = None
    """Whether the hub has the chart, in every version that some cluster needs. Unset while it is fetched."""
    reason: str = ""
    """Human-readable reason for NotFound."""
    version: str = ""
    """Exact version that spec.version is pinned to."""
    pins: tuple[Pin, ...] = ()
    """Archives of the spec's chart, and of those that overrides ask for."""
    releases: ReleaseCounts | None = None
    """Totals over all clusters."""
    conditions: tuple[Condition, ...] = ()
    """Conditions of the HelmChart: Ready."""


class HelmChart(Model, frozen=True, kw_only=True):
    """HelmChart is a chart that Helm installs on each cluster that it is placed on, under its own name."""

    metadata: Metadata
    spec: HelmChartSpec
    """Chart, values and switches of the releases."""
    # With no status at all, Helm and Flux would take a new HelmChart to be ready.
    status: Annotated[HelmChartStatus, stored_default({"observedGeneration": 0})] = HelmChartStatus()
    """Observed state of the chart and its releases."""

    rules = (
        Rule(
            f"size(self.metadata.name) <= {_MAX_RELEASE_NAME}",
            f"the name is that of the Helm release, so it has at most {_MAX_RELEASE_NAME} characters",
        ),
    )
