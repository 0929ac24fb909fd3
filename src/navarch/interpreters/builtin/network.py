"""Interprets Services, Ingresses and ServiceImports, whose addresses each member allocates itself."""

from collections.abc import Sequence
from functools import partial

from navarch.api.kinds.bindings import Dependency
from navarch.api.kinds.selectors import LabelRequirement, LabelSelector
from navarch.api.services.exports import derived_name
from navarch.api.services.slices import KARMADA_MANAGERS, MANAGED_BY_KEY, SERVICE_NAME_KEY
from navarch.interpreters.aggregation import CopySet
from navarch.interpreters.causes import built_in
from navarch.interpreters.custom.described import Described, filled_in
from navarch.interpreters.references import Reference, collect
from navarch.interpreters.status import conditions_of, status_of
from navarch.objects.identity import Obj
from navarch.objects.pointers import dig, drop, is_declared, put

_ADDRESSES = "loadBalancer.ingress.*"
_ALLOCATED = ("ipFamilies", "ipFamilyPolicy", "healthCheckNodePort")
_DUAL_STACK = ("PreferDualStack", "RequireDualStack")
_FAMILIES = ("spec", "ipFamilies")
_ROLLOUT_SELECTOR = ("spec", "selector", "rollouts-pod-template-hash")


def _has_address(copy: Obj) -> bool:
    return any(entry.get("ip") or entry.get("hostname") for entry in collect(copy, f"status.{_ADDRESSES}"))


def _is_balanced(service: Obj) -> bool:
    return bool(dig(service, "spec", "type") == "LoadBalancer")


def _prefers_both_families(spec: Obj) -> bool:
    """Whether a server completes ipFamilies by its own ranges. With no address or selector, it takes any."""
    needs_addresses = spec.get("clusterIP") != "None" or bool(spec.get("selector"))
    return spec.get("ipFamilyPolicy") == "PreferDualStack" and needs_addresses


class _Ingress(Described):
    def complete(self, status: Obj, copies: CopySet) -> Obj:
        addresses = {
            (address.get("ip", ""), address.get("hostname", "")): address
            for report in copies.reports
            for address in collect(report.status, _ADDRESSES)
        }
        ingress = [addresses[key] for key in sorted(addresses)]
        return {"loadBalancer": {"ingress": ingress} if ingress else {}}


class _Service(_Ingress):
    def prune(self, template: Obj) -> None:
        super().prune(template)
        if (families := dig(template, *_FAMILIES)) and _prefers_both_families(template["spec"]):
            del families[1:]  # The hub adds the second, and so does a member that has it.
        if dig(template, "spec", "clusterIP") != "None":
            drop(template, "spec", "clusterIP")
            drop(template, "spec", "clusterIPs")
        for port in collect(template, "spec.ports.*"):
            key = {"port": port.get("port"), "protocol": port.get("protocol", "TCP")}
            if not is_declared(template, "spec", "ports", key, "nodePort"):
                drop(port, "nodePort")

    def retain(self, manifest: Obj, copy: Obj) -> Obj:
        # A member that has added the second family refuses an apply that names only the first.
        families, is_dual = dig(copy, *_FAMILIES), dig(manifest, "spec", "ipFamilyPolicy") in _DUAL_STACK
        if is_dual and families and dig(manifest, *_FAMILIES) == families[:1]:
            put(manifest, _FAMILIES, families)
        # Argo Rollouts steers traffic by adding to the selector, which is applied whole.
        if dig(manifest, "spec", "selector") and (revision := dig(copy, *_ROLLOUT_SELECTOR)):
            put(manifest, _ROLLOUT_SELECTOR, revision)
        return manifest

    def reflect(self, copy: Obj) -> Obj | None:
        return super().reflect(copy) if _is_balanced(copy) else None

    def complete(self, status: Obj, copies: CopySet) -> Obj:
        if not _is_balanced(copies.template):
            return {"loadBalancer": {}}
        merged = super().complete(status, copies)
        if addresses := collect(merged, _ADDRESSES):
            # The hub would add the mode that an older member leaves out, so the status would never match.
            with_modes = [{"ipMode": "VIP"} | entry if entry.get("ip") else entry for entry in addresses]
            merged["loadBalancer"]["ingress"] = with_modes
        return merged


class _ServiceImport(Described):
    def dependencies(self, manifest: Obj) -> Sequence[Dependency]:
        namespace = dig(manifest, "metadata", "namespace") or ""
        name = derived_name(dig(manifest, "metadata", "name") or "")
        # Slices that Karmada left on the hub are out of date, and the relay writes their successors.
        written = LabelRequirement(
            key=MANAGED_BY_KEY, operator="NotIn", values=tuple(sorted(KARMADA_MANAGERS))
        )
        slices = LabelSelector(match_labels={SERVICE_NAME_KEY: name}, match_expressions=(written,))
        derived = partial(Dependency, namespace=namespace)
        return [
            derived(api_version="v1", kind="Service", name=name),
            derived(api_version="discovery.k8s.io/v1", kind="EndpointSlice", label_selector=slices),
        ]


SERVICE = _Service(
    defaulted=tuple(("spec", field) for field in _ALLOCATED),
    member_fields=(
        *(filled_in(field) for field in (*_ALLOCATED, "clusterIP", "clusterIPs", "loadBalancerClass")),
        ("spec", "ports", "*", "nodePort"),
    ),
    carried=("loadBalancer",),
    healthy=(lambda copy: not _is_balanced(copy) or _has_address(copy),),
    examine=built_in.of_load_balancer,
)
INGRESS = _Ingress(
    defaulted=(("spec", "ingressClassName"),),
    member_fields=(filled_in("ingressClassName"),),
    references=(Reference("Secret", "spec.tls.*.secretName"),),
    carried=("loadBalancer",),
    healthy=(_has_address,),
    examine=built_in.of_load_balancer,
)
SERVICE_IMPORT = _ServiceImport(
    member_fields=(filled_in("ips"), filled_in("ipFamilies")),
    carried=("clusters", "endpointSliceObjects"),
    conditions=("Ready",),
    healthy=(lambda copy: dig(conditions_of(status_of(copy)), "Ready", "status") != "False",),
)
