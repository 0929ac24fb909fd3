"""The three-way merge of a client-side `kubectl apply`."""

from typing import Any

from navarch.objects.identity import Obj

_BY_NAME = (
    "containers initContainers ephemeralContainers env volumes imagePullSecrets secrets resourceClaims "
    "schedulingGates webhooks matchConditions variables"
)
# In a built-in kind, the items of these lists are matched by the first of the keys that they have.
_MERGE_KEYS = dict.fromkeys(_BY_NAME.split(), ("name",)) | {
    "ports": ("containerPort", "port"),
    "volumeMounts": ("mountPath",),
    "volumeDevices": ("devicePath",),
    "hostAliases": ("ip",),
    "topologySpreadConstraints": ("topologyKey",),
    "ownerReferences": ("uid",),
}
# These hold one of several alternatives, so only the keys that the file names are kept.
_UNIONS = ("strategy", "volumes", "resourceClaims")
# Their ports are replaced whole.
_PLAIN_KINDS = ("NetworkPolicy", "Endpoints", "EndpointSlice")


def client_side_apply(last: Obj, wanted: Obj, live: Obj, *, built_in: bool) -> Obj:
    """Set what the file has, remove what only the file applied last had, and leave the rest."""
    result: Obj = _merge(last, wanted, live, strategic=built_in and wanted["kind"] not in _PLAIN_KINDS)
    return result


def _merge(last: Any, wanted: Any, live: Any, *, strategic: bool, field: str = "") -> Any:
    if isinstance(wanted, list) and strategic and isinstance(live, list):
        return _merge_items(last if isinstance(last, list) else [], wanted, live, field)
    if not isinstance(wanted, dict):
        return wanted
    last, live = (value if isinstance(value, dict) else {} for value in (last, live))
    kept = {name: value for name, value in live.items() if name in wanted or name not in last}
    result = kept | {
        name: _merge(last.get(name), value, live.get(name), strategic=strategic, field=name)
        for name, value in wanted.items()
    }
    dropped = {name for name, value in wanted.items() if value is None}
    if strategic and field in _UNIONS and wanted and result != live:
        dropped |= result.keys() - wanted.keys()
    return {name: value for name, value in result.items() if name not in dropped}


def _merge_items(last: list[Any], wanted: list[Any], live: list[Any], field: str) -> list[Any]:
    items = [*last, *wanted, *live]
    shared = (k for k in _MERGE_KEYS.get(field, ()) if all(isinstance(i, dict) and k in i for i in items))
    if (key := next(shared, None)) is None:
        return wanted
    was, now, there = ({str(item[key]): item for item in side} for side in (last, wanted, live))
    if len(now) < len(wanted):  # One port for two protocols, say.
        return live if last == wanted else wanted
    result = [_merge(was.get(n), item, there.get(n), strategic=True, field=field) for n, item in now.items()]
    # What others added keeps its place among the items that were there with it.
    order = {name: position for position, name in enumerate(there)}
    for name in (name for name in there if name not in now and name not in was):
        later = (at for at, item in enumerate(result) if order.get(str(item[key]), -1) > order[name])
        result.insert(next(later, len(result)), there[name])
    return result
