import pytest

from navarch.api.installation import hub_manifests
from navarch.api.schema import object_schema
from navarch.api.served import SERVED


def fields(schema, path=""):
    for name, field in schema.get("properties", {}).items():
        yield f"{path}.{name}", field
        yield from fields(field.get("items", field), f"{path}.{name}")


def test_definitions_come_first():
    kinds = [manifest["kind"] for manifest in hub_manifests("hub")]
    assert kinds[: len(SERVED)] == ["CustomResourceDefinition"] * len(SERVED)


@pytest.mark.parametrize("kind", SERVED, ids=lambda kind: kind.kind)
def test_every_field_is_described(kind):
    silent = {path for path, field in fields(object_schema(kind.model)) if not field.get("description")}
    assert silent == {".apiVersion", ".kind", ".metadata"}


@pytest.mark.parametrize("kind", [kind for kind in SERVED if kind.hub_written], ids=lambda kind: kind.kind)
def test_the_hubs_records_have_no_rules_to_run_and_no_defaults_to_store(kind):
    keywords = {keyword for _, field in fields(object_schema(kind.model, lean=True)) for keyword in field}
    assert not keywords & {"default", "x-kubernetes-validations"}
