"""Records what transformers' token healing makes of some prompts, as token_healing.json beside this file.

It needs torch and transformers. Only the tiny checkpoints that add no BOS are used, as transformers replaces a BOS
with padding. A case has a `quirk` where transformers does something other than heal the prompt as it was written:

- `strips`: it drops the whitespace around the prompt first.
- `skips_spaces`: it looks the last token up by its decoded text, so it finds nothing for one that holds a space.
- `escapes`: it favours the extensions by a bias and not by a mask, and a token that is none of them has won.
"""

import json
from pathlib import Path

import transformers

HERE = Path(__file__).resolve().parent
TINY = HERE.parents[3] / "xtask/tests/data/tiny"
PROMPTS = [
    "The link is h",
    "a cat i",
    "said:i",
    "one (a",
    "There:e",
    "She said.The",
    "the hill-o",
    "water,un",
    "What is 2",
    "the road.I",
    "and the other:he",
    "It is the end.",
    "h",
    "It was t",
    "She is on",
    "hello\n",
    "the end.  ",
]


def quirk(prompt: str, last_token: str, healed_token: str) -> str | None:
    if prompt != prompt.strip():
        return "strips"
    if " " in last_token:
        return "skips_spaces"
    return None if healed_token.startswith(last_token) else "escapes"


def record(name: str) -> list[dict[str, object]]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(TINY / name, bos_token="<|bos|>", pad_token="<|pad|>")
    model = transformers.AutoModelForCausalLM.from_pretrained(TINY / name, dtype="float32")
    cases: list[dict[str, object]] = []
    for prompt in PROMPTS:
        ids = tokenizer(prompt, return_tensors="pt").input_ids
        healed = model.heal_tokens(ids, tokenizer)
        cases.append(
            {
                "model": name,
                "prompt": prompt,
                "prompt_ids": ids[0].tolist(),
                "healed_ids": healed[0].tolist(),
                "quirk": quirk(prompt, tokenizer.decode(ids[0, -1]), tokenizer.decode(healed[0, -1])),
            }
        )
    return cases


def main() -> None:
    lines = ",\n".join(json.dumps(case) for name in ["gpt2", "qwen2", "qwen3"] for case in record(name))
    source = json.dumps(f"transformers {transformers.__version__}")
    (HERE / "token_healing.json").write_text(f'{{"source": {source}, "cases": [\n{lines}\n]}}\n')


if __name__ == "__main__":
    main()
