import json
import os
import subprocess
import sys

import pytest
from typer.main import get_command

from navarch.cli.commands import COMMANDS
from navarch.cli.main import app

REPORTING = """
import json, os, sys
from navarch.cli.main import main
try:
    main()
finally:
    print(json.dumps({"modules": list(sys.modules), "bundle": os.environ.get("SSL_CERT_FILE")}))
"""


def after_running(*arguments, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "SSL_CERT_FILE"}
    command = [sys.executable, "-c", REPORTING, *arguments]
    result = subprocess.run(command, env=inherited | environment, capture_output=True, text=True, check=True)
    *output, report = result.stdout.splitlines()
    return output, json.loads(report)


def test_each_summary_is_the_first_sentence_of_its_commands_help():
    group = get_command(app)
    first_sentences = {name: group.get_command(None, name).get_short_help_str(1000) for name in COMMANDS}
    assert {name: entry.summary for name, entry in COMMANDS.items()} == first_sentences


def test_help_lists_every_command_and_imports_none():
    output, report = after_running("--help")
    assert [line.split()[0] for line in output[output.index("Commands:") + 1 :]] == list(COMMANDS)
    assert not {"navarch.kube", "navarch.api", "structlog", "aiohttp"} & set(report["modules"])


@pytest.mark.parametrize("environment", [{}, {"SSL_CERT_FILE": "ours.pem"}], ids=["unset", "set"])
def test_a_command_trusts_the_certificate_authorities_that_the_user_chose(environment):
    _, report = after_running("cordon", "--help", **environment)
    assert report["bundle"] == environment.get("SSL_CERT_FILE")
