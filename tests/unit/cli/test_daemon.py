import json
import subprocess
import sys

PROGRAM = """
import asyncio, logging
from navarch.cli.programs.daemon import serve

async def program():
    logging.getLogger("aiohttp.server").warning("%d odd requests", 2)
    closed = RuntimeError("unable to perform operation on <TCPTransport>; the handler is closed")
    for error in (ConnectionResetError(), closed, KeyError("bug")):
        asyncio.get_running_loop().create_future().set_exception(error)

serve(program(), "debug", "json")
"""


def test_libraries_log_in_json_too_and_a_broken_connection_is_no_error():
    printed = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True)
    odd, reset, closed, bug = map(json.loads, printed.stderr.splitlines())
    assert (odd["level"], odd["library"], odd["event"]) == ("warning", "aiohttp.server", "2 odd requests")
    assert [(entry["level"], entry["event"]) for entry in (reset, closed)] == [
        ("debug", "a connection broke")
    ] * 2
    assert (bug["level"], bug["exception"]) == ("error", "KeyError: 'bug'")
