"""Records what llama.cpp makes of awkward text.

usage: record.py    Rewrites `tokenizers.json` beside it. It needs gguf, tokenizers and llama-cpp-python 0.3.38.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import gguf
import llama_cpp
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

HERE = Path(__file__).resolve().parent
NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)

PRE_TOKENIZERS = """
    gpt-2 phi-2 gigachat a.x-4.0 mellum exaone4 mpt olmo jais trillion granite-docling smollm starcoder refact
    command-r codeshell exaone minerva-7b mellum2 llama3 llama-v3 llama-bpe falcon3 falcon-h1 midm-2.0 lfm2 dbrx
    smaug-bpe chatglm-bpe glm4 glm5 qwen2 deepseek-r1-qwen kormo f2llmv2 domyn-edge megrez stablelm2 hunyuan
    solar-open grok-2 bailingmoe bailingmoe2 llada-moe qwen35 minicpm5 seed-coder tekken pixtral gpt-4o llama4 kanana2
    talkie minimax-m2 deepseek-llm deepseek-coder deepseek-v3 hunyuan-dense joyai-llm falcon default bloom poro-chat
    gpt3-finnish viking tekken-num3
"""

TEXTS = [
    "",
    " ",
    "It's THEY'RE we'll I'M 'tis\n'd camelCaseHTTPServer éÉa, x_y.z",
    "1234567 12.50 ٣٤٥٦ ½x a1b22 7,000",
    "a  b   c\t\td \n e\r\n\r\n  f\n\ng\u00a0\u00a0h\u3000i\u2028\u2028j   ",
    "f(x):=[y]+$3`q`!!\n\n/p/ (a|b)… “ok”?\n/",
    "我想在apple工作，ですカナ。한국어 Привет हिन्दी ไทย e\u0301 🦀\u200d🔥\U00010d4aa",
    "unmerged",
    "<s>hi <|im_end|> a<think>b</think></think>!<|im_<unk></s>",
]
ADDED = {
    "<unk>": UNKNOWN,
    "<s>": CONTROL,
    "</s>": CONTROL,
    "<think>": USER_DEFINED,
    "</think>": USER_DEFINED,
    "think>!": USER_DEFINED,
    "</think>!<": USER_DEFINED,
    # The types of these three are wrong, and llama.cpp goes by their names.
    "<|im_end|>": NORMAL,
    "<|fim_pad|>": USER_DEFINED,
    "<PRE>": USER_DEFINED,
    "[PAD0]": UNUSED,
}


def train(tokenizer: Tokenizer, size: int, alphabet: list[str]) -> Any:
    """Learns merges from the texts uncut, so that pieces straddle every place where a pre-tokenizer may cut."""
    trainer = trainers.BpeTrainer(vocab_size=size, initial_alphabet=alphabet, max_token_length=5, show_progress=False)
    windows = [text[start : start + 3] for text in TEXTS[:-2] for start in range(len(text))]
    tokenizer.train_from_iterator(windows, trainer)
    return json.loads(tokenizer.to_str())["model"]


def vocabulary(model: str, pieces: dict[str, int]) -> dict[str, Any]:
    tokens = ADDED | pieces
    roles = {"bos_token_id": 1, "eos_token_id": 2}
    return {"model": model, "tokens": list(tokens), "token_type": list(tokens.values())} | roles


def byte_level() -> dict[str, Any]:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    model = train(tokenizer, 800, pre_tokenizers.ByteLevel.alphabet())
    keys = vocabulary("gpt2", dict.fromkeys([*model["vocab"], "unmerged"], NORMAL))
    return keys | {"merges": [" ".join(pair) for pair in model["merges"]]}


def over_characters(model: str) -> tuple[dict[str, Any], list[list[str]]]:
    """A vocabulary that must spell a few characters by their bytes, and its merges."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    trained = train(tokenizer, 300, [])
    pieces = [piece for piece in trained["vocab"] if "🦀" not in piece and "한" not in piece]
    keys = vocabulary(model, {f"<0x{byte:02X}>": BYTE for byte in range(256)} | dict.fromkeys(pieces, NORMAL))
    return keys, [pair for pair in trained["merges"] if "".join(pair) in pieces]


def sentencepiece() -> dict[str, Any]:
    keys, _ = over_characters("llama")
    # Few distinct scores make ties common.
    return keys | {"scores": [-float(index * 7 % 5) for index in range(len(keys["tokens"]))]}


def characters() -> dict[str, Any]:
    """Gemma 4's kind. No merge makes two line feeds one token, so llama.cpp's own rule for that shows."""
    keys, merges = over_characters("gemma4")
    return keys | {"merges": [" ".join(pair) for pair in merges if pair != ["\n", "\n"]]}


def load(keys: dict[str, Any], path: Path) -> llama_cpp.Llama:
    writer = gguf.GGUFWriter(path, "llama")
    for key, value in keys.items():
        kind = gguf.GGUFValueType.UINT32 if key.endswith("_id") else gguf.GGUFValueType.get_type(value)
        writer.add_key_value(f"tokenizer.ggml.{key}", value, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return llama_cpp.Llama(str(path), vocab_only=True, verbose=False)


def record(keys: dict[str, Any], variants: list[dict[str, Any]]) -> dict[str, Any]:
    """Variants that give the same ids share one list of them."""
    groups: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as folder:
        for variant in variants:
            model = load(keys | variant, Path(folder) / "vocab.gguf")
            ids = [model.tokenize(text.encode(), add_bos=True, special=True) for text in TEXTS]
            groups.setdefault(str(ids), {"variants": [], "ids": ids})["variants"].append(variant)
    tokens, vocab = range(model.n_vocab()), llama_cpp.llama_model_get_vocab(model.model)
    return {
        "keys": keys,
        "groups": list(groups.values()),
        "ends": [token for token in tokens if llama_cpp.llama_vocab_is_eog(vocab, token)],
        "shown": [model.detokenize([token]).hex() for token in tokens],
    }


def main() -> None:
    spaced = [{}, {"add_space_prefix": False}, {"add_bos_token": False, "add_eos_token": True}]
    tokenizers = {
        "texts": TEXTS,
        "byte_level": record(byte_level(), [{"pre": name} for name in PRE_TOKENIZERS.split()]),
        "characters": record(characters(), [{}, {"add_bos_token": False}]),
        "sentencepiece": record(sentencepiece(), spaced),
    }
    lines = (f"{json.dumps(key)}:{json.dumps(value, separators=(',', ':'))}" for key, value in tokenizers.items())
    (HERE / "tokenizers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
