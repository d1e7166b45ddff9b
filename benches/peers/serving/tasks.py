"""What the client asks. No two tasks share a text, so none can be drafted from another."""

import json
from typing import Any


def tool(name: str, description: str, *arguments: str) -> dict[str, Any]:
    properties = {argument: {"type": "string"} for argument in arguments}
    parameters = {"type": "object", "properties": properties, "required": arguments}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def exchange(name: str, arguments: dict[str, str], result: str) -> list[dict[str, Any]]:
    call = {"id": name, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": name, "content": result},
    ]


TOOLS = [
    tool("read_file", "Returns the text of a file.", "path"),
    tool("write_file", "Replaces the whole text of a file.", "path", "content"),
]
SETTINGS = """[server]
host = localhost
port = 8000
workers = 4
timeout_seconds = 30

[database]
name = orders
user = shop
pool_size = 10
retry_limit = 3

[logging]
level = info
folder = /var/log/shop
keep_days = 14
"""
# What each turn adds to the chat. The calls are the right ones, whatever a server answered, so both get the same prompts.
AGENT_TURNS: list[list[dict[str, Any]]] = [
    [
        {"role": "system", "content": "You are a coding agent. Read a file first, and then write all of it back."},
        {"role": "user", "content": "Read settings.ini, and then write a copy of it."},
    ],
    [
        *exchange("read_file", {"path": "settings.ini"}, SETTINGS),
        {"role": "user", "content": "Write the same text, with all three sections, to the file backup.ini."},
    ],
    exchange("write_file", {"path": "backup.ini", "content": SETTINGS}, "Written."),
]

EDIT = '''Rename the class Basket to Cart in this file. Give the whole file back, and change nothing else.

```python
class Basket:
    """The things that a customer is about to buy."""

    def __init__(self, currency):
        self.currency = currency
        self.items = {}

    def add(self, name, price, count=1):
        if count < 1:
            raise ValueError("the count must be at least one")
        _, earlier = self.items.get(name, (price, 0))
        self.items[name] = (price, earlier + count)

    def remove(self, name):
        if name not in self.items:
            raise KeyError(name)
        del self.items[name]

    def total(self, discount=0.0):
        subtotal = sum(price * count for price, count in self.items.values())
        return round(subtotal * (1 - discount), 2)

    def receipt(self):
        lines = []
        for name, (price, count) in sorted(self.items.items()):
            lines.append(f"{count} x {name}: {price * count:.2f} {self.currency}")
        lines.append(f"Total: {self.total():.2f} {self.currency}")
        return lines


def merge(first, second):
    merged = Basket(first.currency)
    for source in (first, second):
        for name, (price, count) in source.items.items():
            merged.add(name, price, count)
    return merged
```'''

QUESTIONS = [
    "Explain at length why the sea is salty.",
    "Write a story about a lighthouse keeper who finds a letter.",
    "Describe, step by step, how bread is made.",
    "Compare trains and planes as ways to cross a continent.",
]
