import pytest

from exports import Site
from wards import build_ward, opened


@pytest.fixture
def site(folders, vault, tmp_path):
    return Site(folders, vault, tmp_path)


@pytest.fixture(scope="session")
def ward_site(tmp_path_factory):
    return build_ward(tmp_path_factory.mktemp("ward"))


@pytest.fixture
def ward(ward_site, folders):
    """An open copy of the site that `wards.build_ward` describes."""
    vault = opened(ward_site, folders)
    yield vault
    vault.close()
