import pytest


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    """Tiny models run slower on many threads."""
    pytest.importorskip("torch").set_num_threads(1)
