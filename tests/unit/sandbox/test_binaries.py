import asyncio

import pytest

from navarch.errors import NavarchError
from navarch.sandbox.binaries import PROGRAMS, conda_platform, find_binaries


def test_an_unsupported_platform_is_named_with_a_way_out():
    with pytest.raises(NavarchError, match=r"Linux riscv64.*--binaries"):
        conda_platform("Linux", "riscv64")


def test_a_folder_of_binaries_must_hold_them_all(tmp_path):
    for name in PROGRAMS:
        (tmp_path / name).touch(mode=0o755)
    assert asyncio.run(find_binaries(tmp_path)) == tmp_path

    (tmp_path / "etcd").unlink()
    (tmp_path / "kubectl").chmod(0o644)
    with pytest.raises(NavarchError, match="has no executable etcd, kubectl"):
        asyncio.run(find_binaries(tmp_path))
