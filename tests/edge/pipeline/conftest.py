import pytest

from tests.edge.pipeline.driver import Driver


@pytest.fixture(scope="module")
def driver(model_path):
    return Driver(model_path)
