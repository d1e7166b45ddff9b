"""The real clients talk to `decode serve` on a tiny model. Its text is noise, so grammars give the answers their form."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
REPOSITORY = HERE.parents[3]
KEY = "a-key"


@pytest.fixture(scope="session")
def connect(tmp_path_factory):
    """Makes a client of the given class, which checks every answer against its package's types."""
    model = shutil.copytree(REPOSITORY / "xtask/tests/data/tiny/llama", tmp_path_factory.mktemp("serve") / "model")
    shutil.copy(HERE.parent / "data/chat_template.jinja", model)
    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 2048}))

    decode = os.environ.get("DECODE", REPOSITORY / "target/debug/decode")
    command = [decode, "serve", "--json", "-m", model, "--model-name", "tiny", "-t", "1", "--port", "0", "--api-key", KEY]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server, pytest.MonkeyPatch.context() as environment:
        environment.setenv("no_proxy", "127.0.0.1")
        try:
            url = json.loads(server.stdout.readline())["url"]
            yield lambda client, path="", key=KEY: client(
                base_url=url + path, api_key=key, max_retries=0, _strict_response_validation=True
            )
        finally:
            server.terminate()
