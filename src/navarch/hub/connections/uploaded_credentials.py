"""The credentials that an agent uploads with `--report-secrets`."""

from navarch.admin.membership import credentials_secret, is_owned, secret_names
from navarch.api import marks
from navarch.api.kinds.clusters import Cluster
from navarch.api.model import dump
from navarch.errors import NavarchError
from navarch.hub.cache.store import Store
from navarch.kube import Client
from navarch.kube.resources import SECRETS
from navarch.link.messages import Credentials
from navarch.objects.identity import Obj


async def store_credentials(
    client: Client, store: Store[Cluster], cluster: Cluster, credentials: Credentials
) -> None:
    """Updates the Secrets and the Cluster's references to them. The agent chooses no name or namespace."""
    name = cluster.name
    contents = (
        {"token": credentials.token.encode(), "caBundle": credentials.ca},
        {"token": credentials.impersonator_token.encode()},
    )
    spec, change, withdrawn = dump(cluster.spec), dict[str, Obj | str | None](), []
    for (field, secret_name), data in zip(secret_names(name).items(), contents, strict=True):
        reference = {"namespace": marks.CLUSTER_NAMESPACE, "name": secret_name}
        present = await client.get(SECRETS, secret_name, marks.CLUSTER_NAMESPACE)
        if data["token"]:
            if present and not is_owned(present, cluster):
                raise NavarchError(f"the Secret {marks.CLUSTER_NAMESPACE}/{secret_name} is not {name}'s")
            secret = credentials_secret(cluster, secret_name, data)
            if present is None or not secret["data"].items() <= present.get("data", {}).items():
                await client.apply(SECRETS, secret)
            change |= {field: reference, "apiEndpoint": credentials.endpoint}
        elif present is None or is_owned(present, cluster):
            withdrawn += [present["metadata"]] if present else []
            if spec.get(field) == reference:
                change = {"apiEndpoint": None} | change | {field: None}
    if any(spec.get(field) != value for field, value in change.items()):
        await store.patch(cluster.metadata, {"spec": change})
    for metadata in withdrawn:
        await client.delete(SECRETS, metadata["name"], metadata["namespace"], uid=metadata["uid"])
