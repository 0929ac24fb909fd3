"""The dashboard as a program."""

from collections.abc import Callable

from navarch.kube import Client
from navarch.web.board import Board, HubSource
from navarch.web.server import listening
from navarch.web.views import views_of
from navarch.web.watches import Watches, check_access


async def run_dashboard(client: Client, namespace: str, port: int, announce: Callable[[str], None]) -> None:
    await check_access(client, namespace)
    board = Board(HubSource(server=client.transport.connection.server, namespace=namespace))
    async with listening(board, views_of(client), port) as link:
        announce(link)
        await Watches(client, board).run()
