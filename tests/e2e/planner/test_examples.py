"""Every example of the manual's placement, override and failover pages works as it is."""

from pathlib import Path

import pytest

from tests.support.manifests import binding_of, condition_of, config_map
from tests.support.waits import becomes

EXAMPLES = Path(__file__).parents[3] / "examples"
FILES = sorted(
    file for topic in ("placement", "overrides", "failover") for file in (EXAMPLES / topic).glob("*.yaml")
)


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_an_example_is_accepted_and_delivered(hub, namespace, file):
    applied = hub.kubectl("-n", namespace, "apply", "-f", file, "-o", "name")
    try:
        assert applied.returncode == 0, applied.stderr
        templates = [line for line in applied.stdout.split() if ".karmada.io/" not in line]

        def verdicts():
            bindings = hub.list(binding_of(config_map(namespace)))
            return [
                [condition_of(b, type_)["status"] for type_ in ("Scheduled", "FullyApplied")]
                for b in bindings
            ]

        becomes(verdicts, [["True", "True"]] * len(templates))
    finally:
        hub.kubectl("-n", namespace, "delete", "-f", file, "--wait=false")
