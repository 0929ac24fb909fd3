"""What `navarch plan` prints, and how it exits."""

import json
import os
import socket
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from navarch.api.marks import LAST_APPLIED
from navarch.cli.main import app
from navarch.objects.documents import dump_yaml, parse_yaml
from tests.support.manifests import annotated, config_map, deployment, propagation_policy, resource, secret
from tests.support.planning import binding_policy, clusters
from tests.support.repositories import helm_chart, http_repository, put_helm_on_path

FLEET = clusters("east", "north", "west")


def text_of(*objects):
    return "---\n".join(map(dump_yaml, objects))


@pytest.fixture
def plan(tmp_path):
    def run(base, files, *flags):
        (tmp_path / "base.yaml").write_text(text_of(*FLEET, *base))
        arguments = ["plan", "--base", str(tmp_path / "base.yaml"), "-f", "-", *flags]
        return CliRunner().invoke(app, arguments, input=text_of(*files))

    return run


def test_like_diffs_are_grouped_and_deletions_stand_out(plan):
    shop = deployment("store")
    policy = propagation_policy(shop, name="main", clusters=["east", "west"])
    result = plan(
        [shop, propagation_policy(shop, name="main")], [deployment("store", image="shop:2"), policy]
    )

    assert result.exit_code == 1
    waits = "waits: until it is healthy on east, west"
    assert f"north\n  - DELETE   Deployment store/shop   replicas 1 → 0; {waits}\n" in result.stdout
    assert "Deployment store/shop on east, west\n" in result.stdout
    assert result.stdout.count("image: shop:2") == 1
    assert result.stdout.endswith("Plan: 0 to create, 2 to update, 1 to delete, on 3 clusters.\n")


def test_no_change_exits_with_zero(plan):
    result = plan([], [config_map("store")])
    assert (result.exit_code, result.stdout) == (0, "No changes.\n")
    assert "warning: ConfigMap store/config: it goes to no cluster" in result.stderr


def test_a_broken_chart_is_an_error_after_the_plan(plan, monkeypatch):
    put_helm_on_path(monkeypatch)
    with http_repository() as repository:
        chart = helm_chart("store", repository.url, values={"broken": "mud"})
        result = plan([], [chart, binding_policy("charts", "store", "east", resources=["helmcharts"])])
    assert (result.exit_code, "1 change held back" in result.stdout) == (2, True)
    assert "error: HelmChart store/paint cannot be installed on east: Helm cannot render it" in result.stderr


def test_what_cannot_be_scheduled_does_not_exit_with_zero(plan):
    result = plan([], [propagation_policy(config_map("store"), clusters=["nroth"]), config_map("store")])
    assert (result.exit_code, result.stdout) == (1, "No changes. 1 object cannot be scheduled.\n")
    assert "nroth is not a cluster; did you mean north?" in result.stderr


@pytest.mark.parametrize("output", ["text", "json"])
def test_no_format_shows_a_secret(plan, output):
    credentials = secret("store", data={"password": "hunter2!"})
    saved = annotated(credentials, {LAST_APPLIED: json.dumps(credentials), "note": "it is hunter2!"})
    result = plan([], [saved, propagation_policy(saved)], "--full", "-o", output)

    assert "password" in result.stdout
    assert not any(text in result.output for text in ("hunter2", "aHVudGVy", LAST_APPLIED))


def test_users_text_stays_text(plan):
    name = "[red]<b>|`x`\x1b[2J"
    role = resource("rbac.authorization.k8s.io/v1", "Role", name, "store", annotations={"a": "```\n# title"})
    files = [role, propagation_policy(role, clusters=["east"])]

    assert "Role store/[red]<b>|`x`\\x1b[2J" in plan([], files).stdout
    markdown = plan([], files, "--full", "-o", "markdown").stdout
    assert r"| Role store/\[red\]&lt;b&gt;\|\`x\`\\x1b\[2J |" in markdown
    assert "\n````diff\n" in markdown


SAVED = {
    "Windows line ends": lambda text: text.replace("\n", "\r\n").encode(),
    "a byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16, as PowerShell redirects": lambda text: text.encode("utf-16"),
    "empty documents, as Helm leaves them": lambda text: f"---\n# Source: a.yaml\n---\n{text}---\n".encode(),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_files_as_people_save_them_give_the_same_plan(save):
    shop = deployment("store", replicas=3)
    text = text_of(*FLEET, shop, propagation_policy(shop, weights={"east": 2, "west": 1}))
    clean, saved = (
        CliRunner().invoke(app, ["plan", "--offline", "--full", "-f", "-"], input=data)
        for data in (text, save(text))
    )
    assert (saved.exit_code, saved.output) == (1, clean.output)


def test_helms_output_may_name_another_namespace(tmp_path):
    settings = config_map("other")
    (tmp_path / "base.yaml").write_text(text_of(*FLEET, propagation_policy(settings, clusters=["east"])))
    arguments = ["plan", "--base", str(tmp_path / "base.yaml"), "-f", "-", "-n", "store"]
    rendered = f"---\n# Source: shop/templates/settings.yaml\n{text_of(settings)}"
    assert "+ create   ConfigMap other/config" in CliRunner().invoke(app, arguments, input=rendered).stdout


def test_yaml_and_json_hold_the_same_plan(plan):
    files = [propagation_policy(config_map("store"), name="main"), config_map("store", data={"a": "b \n\tc"})]
    as_yaml, as_json = (plan([], files, "-o", output).stdout for output in ("yaml", "json"))
    assert parse_yaml(as_yaml) == json.loads(as_json)


ERRORS = {
    "no file named": ([], ""),
    "an unknown format": (["-f", "-", "-o", "xml"], ""),
    "a missing file": (["-f", "/no/such/file"], ""),
    "no objects": (["-f", "-", "--offline"], "# nothing"),
    "broken YAML": (["-f", "-", "--offline"], "a: ["),
    "no Clusters": (["-f", "-", "--offline"], text_of(config_map("store"))),
    "another namespace": (["-f", "-", "--offline", "-n", "other"], text_of(*FLEET, config_map("store"))),
    "a count in quotes": (["-f", "-", "--offline"], text_of(*FLEET, deployment("store", replicas="3"))),
    "half a character": (["-f", "-", "--offline"], "".join(map(json.dumps, [*FLEET, config_map("\ud800")]))),
    "pruning with no selector": (["-f", "-", "--prune"], text_of(config_map("store"))),
    "pruning by a broken selector": (["-f", "-", "--prune", "-l", "a in b"], text_of(config_map("store"))),
    "a selector with no pruning": (["-f", "-", "--offline", "-l", "a=b"], text_of(*FLEET)),
    "a missing kubeconfig": (["-f", "-", "--kubeconfig", "/no/such/file"], text_of(config_map("store"))),
}


@pytest.mark.parametrize(("arguments", "text"), ERRORS.values(), ids=ERRORS)
def test_every_error_exits_with_two(arguments, text):
    result = CliRunner().invoke(app, ["plan", *arguments], input=text)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "Traceback" not in result.stderr


def test_an_unreachable_hub_exits_with_two(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        config = {
            "current-context": "hub",
            "contexts": [{"name": "hub", "context": {"cluster": "hub", "user": "me"}}],
            "clusters": [
                {"name": "hub", "cluster": {"server": f"https://127.0.0.1:{deaf.getsockname()[1]}"}}
            ],
            "users": [{"name": "me", "user": {"token": "token"}}],
        }
        (path := tmp_path / "kubeconfig").write_text(dump_yaml(config))
        result = CliRunner().invoke(
            app, ["plan", "-f", "-", "--kubeconfig", str(path)], input=text_of(*FLEET)
        )
    assert result.exit_code == 2
    assert "connection refused" in result.stderr


@pytest.mark.parametrize(("output", "encoding"), [("text", "cp1252"), ("json", "")])
def test_no_locale_loses_any_text(output, encoding):
    greeting = config_map("store") | {"data": {"greeting": "grüß dich 世界"}}
    result = subprocess.run(
        [sys.executable, "-m", "navarch", "plan", "--offline", "--full", "-f", "-", "-o", output],
        input=text_of(*FLEET, greeting, propagation_policy(greeting)).encode(),
        env=os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONIOENCODING": encoding},
        capture_output=True,
    )

    assert (result.returncode, result.stderr) == (1, b"")
    assert "grüß dich 世界" in result.stdout.decode()
