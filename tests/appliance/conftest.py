import pytest

from exports import Site


@pytest.fixture
def site(folders, vault, tmp_path):
    return Site(folders, vault, tmp_path)
