"""How the gateway's handlers say no."""

from navarch.kube import ApiError


class RefusalError(ApiError):
    """Reaches the caller as a Status with this code."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(code, {"message": message})
