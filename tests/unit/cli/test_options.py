import pytest
from typer.testing import CliRunner

from navarch.cli.main import app

NARROWING = [
    "orphans remove --all --cluster",
    "orphans remove --all -n",
    "brake release --cluster",
    "brake release -n",
    "doctor --cluster",
    "get pods --cluster",
]


@pytest.mark.parametrize("value", ["", " , "])
@pytest.mark.parametrize("arguments", NARROWING)
def test_an_empty_name_does_not_mean_all(arguments, value, tmp_path):
    result = CliRunner().invoke(app, [*arguments.split(), value, "--kubeconfig", str(tmp_path / "none")])
    assert result.exit_code == 2
    assert "it names nothing" in result.stderr
