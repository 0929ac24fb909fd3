"""Which browser drives the dashboard's tests, and a notice when there is none."""

import os
import shutil

BROWSER = os.environ.get("NAVARCH_TEST_BROWSER") or shutil.which("chromium")


def pytest_terminal_summary(terminalreporter):
    if not BROWSER:
        terminalreporter.write_line(
            "The dashboard's browser tests were left out: install chromium, or set NAVARCH_TEST_BROWSER.",
            yellow=True,
        )
