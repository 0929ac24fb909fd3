import pytest

from navarch.member.helm.records import release_of


@pytest.mark.parametrize(
    ("secret", "release"),
    [
        (("shop", "sh.helm.release.v1.redis.v12"), ("shop", "redis")),
        (("shop", "sh.helm.release.v1.api.v2.v1"), ("shop", "api.v2")),
        (("navarch-system", "navarch.release.shop.redis"), ("shop", "redis")),
        (("navarch-system", "navarch.release.shop.api.v2"), ("shop", "api.v2")),
    ],
)
def test_a_secret_is_about_one_release_and_not_its_namesakes(secret, release):
    assert release_of(secret) == release
