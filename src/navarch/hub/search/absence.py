"""A member that is starting has yet to list its CRDs, so what it seems to lack is asked about twice."""

from navarch.kube import ApiError, Catalog, Client, KubeError, discover


async def discover_if_ready(member: Client) -> Catalog:
    try:
        await member.read("/readyz")
    except ApiError as error:
        if error.code != 500:
            raise
        raise KubeError("its API server is not ready") from None
    return await discover(member)
