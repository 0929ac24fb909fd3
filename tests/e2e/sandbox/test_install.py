"""The demo, run from a built wheel outside the checkout."""

import shlex
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.fleets import navarch

CHECKOUT = Path(__file__).parents[3]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def installed(tmp_path):
    """The `bin` of an environment that has only the wheel, and borrows the dependencies from ours."""
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, CHECKOUT)
    [wheel] = tmp_path.glob("*.whl")
    root = tmp_path / "environment"
    venv.create(root, symlinks=True)
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        root / "bin/python",
        "install",
        "--no-deps",
        "--no-index",
        wheel,
    )
    [site_packages] = root.glob("lib/*/site-packages")
    (site_packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return root / "bin"


def test_the_demo_runs_twice_and_its_suggestions_work_without_kubectl(tmp_path, installed, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(installed))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    assert str(tmp_path) in run("python", "-c", "import navarch; print(navarch.__file__)")
    try:
        first = run("navarch", "demo", "--dir", "fleet")
        suggestions = [shlex.split(line) for line in first.splitlines() if "--kubeconfig" in line]
        assert "member3" in "".join(run(*command) for command in suggestions)

        second = run("navarch", "demo", "--dir", "fleet")
        for output in (first, second):
            assert "no container runs" in output
            assert "4/4 ready" in output
            assert "The hub restored it" in output
        assert "Stopped" in run(*shlex.split(second.partition("Stop it with:")[2]))
    finally:
        navarch("down", "--dir", "fleet")
