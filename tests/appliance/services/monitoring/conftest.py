import shutil

import pytest

from monitored_site import build_site
from overread.vault import store
from support import PASSPHRASE


@pytest.fixture(scope="session")
def monitored(made_once):
    return made_once("monitored-site", build_site)


@pytest.fixture
def export(monitored):
    return monitored / "export"


@pytest.fixture
def vault(monitored, folders):
    """It has the baseline r-0001, which finds all 24 positives against a limit of 80%."""
    opened = store.unlock(shutil.copytree(monitored / "site", folders.home), None, PASSPHRASE)
    yield opened
    opened.close()
