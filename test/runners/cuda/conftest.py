import pytest


@pytest.fixture(params=["copied", "mapped"])
def buffers(request):
    return request.param
