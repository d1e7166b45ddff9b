from typing import Literal

from pydantic import BaseModel, ConfigDict

HELLO = [{"role": "user", "content": "Hello"}]
TOO_LONG = [{"role": "user", "content": "q" * 3000}]
# Our own keys, which make the noise of a known length.
NOISE = {"regex": "[a-z]{12}", "seed": 1}


class Weather(BaseModel):
    model_config = ConfigDict(extra="forbid")

    city: Literal["Oslo", "Rome"]
    celsius: bool
