import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

# The same examples on every run, and no verdict that depends on the machine's load.
settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=100, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("quick")
