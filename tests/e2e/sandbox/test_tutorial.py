"""The tutorial's commands work as they stand, and print what it shows."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

from tests.support.fleets import binaries, navarch

TUTORIAL = Path(__file__).parents[3] / "docs" / "tutorial.md"


def blocks(language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", TUTORIAL.read_text(), re.DOTALL | re.MULTILINE))


def test_the_tutorial_runs_in_one_shell(tmp_path):
    environment = os.environ | {
        "PATH": os.pathsep.join((sysconfig.get_path("scripts"), str(binaries()), os.defpath)),
        "KUBECONFIG": str(tmp_path / "fleet" / "hub.kubeconfig"),
        "KUBECACHEDIR": str(tmp_path / "cache"),
    }
    command = "sh", "-exc", blocks("sh")
    try:
        result = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=600, check=False
        )
    finally:
        navarch("down", "--dir", tmp_path / "fleet")
    assert result.returncode == 0, result.stdout + result.stderr

    printed = (line.split() for line in result.stdout.splitlines())
    for shown in blocks("text").splitlines():
        # Each search goes on from the last match, so the order is checked too.
        assert shown == "..." or shown.split() in printed, f"{shown!r} is not in:\n{result.stdout}"
