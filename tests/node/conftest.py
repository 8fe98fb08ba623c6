import pytest

from tests.node.devnet import serving


@pytest.fixture(scope="session")
def devnet(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("devnet"), block_time=0.1) as node:
        yield node
