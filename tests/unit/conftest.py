import pytest
import structlog


@pytest.fixture(autouse=True)
def default_logging():
    """A command that runs in this process mutes the log, and a later test may want to read it."""
    yield
    structlog.reset_defaults()
