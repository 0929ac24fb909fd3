import pytest

from navarch.cli.files import read_objects
from navarch.errors import NavarchError


@pytest.mark.parametrize(("recursive", "kinds"), [(False, ["A", "B"]), (True, ["A", "B", "C"])])
def test_a_folder_gives_its_manifests_in_order(tmp_path, recursive, kinds):
    (tmp_path / "inner").mkdir()
    for name, kind in {"b.yml": "B", "a.json": "A", "inner/c.yaml": "C", "notes.txt": "D"}.items():
        (tmp_path / name).write_text(f'{{"apiVersion": "v1", "kind": "{kind}"}}')
    assert [obj["kind"] for obj in read_objects([tmp_path], recursive=recursive)] == kinds


def test_a_folder_without_manifests_is_an_error(tmp_path):
    with pytest.raises(NavarchError, match="holds no"):
        read_objects([tmp_path])
