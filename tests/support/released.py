"""Running the last release of Navarch, from its source in git's history."""

import os
import subprocess
import sys
from pathlib import Path

RELEASED = "ab05760"
_REPOSITORY = Path(__file__).parents[2]


def released_environment(folder, repository=_REPOSITORY):
    """Unpack the release into the folder, and return an environment in which Python imports it.

    Processes inherit the environment, so the release's `navarch up` starts the release's hub and agents.
    """
    archive = subprocess.run(
        ["git", "-C", repository, "archive", RELEASED, "src"], capture_output=True, check=False
    )
    assert archive.returncode == 0, (
        f"the upgrade test needs commit {RELEASED} in the git history of {repository}; "
        f"in a shallow clone, run `git fetch --unshallow`. git said: {archive.stderr.decode().strip()}"
    )
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    environment = os.environ | {"PYTHONPATH": str(folder / "src")}
    code = "import navarch; print(navarch.__file__)"
    imported = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert Path(imported.strip()).is_relative_to(folder), f"Python imports {imported}, not the release"
    return environment
