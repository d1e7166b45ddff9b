"""Write a random checkpoint of each family in configs.py, its GGUF file, and transformers' answers.

usage: record.py LLAMA_CPP_SOURCE [NAME...]

Rewrites the folders and files beside it, or the named ones. It needs torch and transformers 5.27.
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

import mtp
import torch
import transformers
from configs import CONFIGS, EOS, HIDDEN, VOCAB, Config
from safetensors.torch import load_file, save_file

HERE = Path(__file__).resolve().parent
TOKENIZER = HERE.parent / "tiny/llama/tokenizer.json"
PROMPT_LENGTHS, NEW_TOKENS = (3, 41), 12
# This family's head gets a GGUF file of its own.
HEAD_APART = "qwen3_5"
# The published checkpoints of these families hold the text model beside a vision tower.
TOWERS: dict[str, Config] = {
    "muse_glimmer_text": {"num_hidden_layers": 1, "num_attention_heads": 2, "pos_emb_height": 2, "pos_emb_width": 2},
    "qwen3_5_moe_text": {"depth": 1, "num_heads": 2, "num_position_embeddings": 4, "out_hidden_size": HIDDEN},
}


def build(config: Config) -> Any:
    kind = config["model_type"]
    if kind not in TOWERS:
        return transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(**config))
    nested = transformers.AutoConfig.for_model(
        kind.removesuffix("_text"),
        text_config=config,
        vision_config={"hidden_size": 8, "intermediate_size": 8, "patch_size": 2, **TOWERS[kind]},
        tie_word_embeddings=config["tie_word_embeddings"],
        out_hidden_size=32,
        projector_hidden_size=8,
    )
    return transformers.AutoModelForImageTextToText.from_config(nested)


def randomise(model: Any) -> None:
    """transformers starts biases at 0 and gains at 1, which would hide a runner that skips them."""
    for name, tensor in model.state_dict().items():
        if not tensor.is_floating_point():
            continue
        if name.endswith(("A_log", "dt_bias")):  # Slow decay, so that old tokens still count.
            tensor.normal_(-1.5, 0.7)
        elif name.endswith("model.norm.weight"):  # Mixed signs, or a tied head would repeat its input.
            tensor.add_(torch.randn_like(tensor) - 1)
        elif "conv" in name and tensor.ndim == 3:
            tensor.normal_(0, 0.5)
        elif tensor.ndim >= 2 and "bias" not in name:
            tensor.normal_(0, (2.0 if "embed_tokens" in name or "lm_head" in name else 1.2) / HIDDEN**0.5)
        else:
            tensor.add_(0.2 * torch.randn_like(tensor))
        tensor.copy_(tensor.bfloat16())


def answers(model: Any, length: int) -> Config:
    """Greedy tokens, and the log-probability of each token but the first. No cache is used."""
    ids = torch.randint(3, VOCAB, (1, length))
    for _ in range(NEW_TOKENS):
        ids = torch.cat([ids, model(ids, use_cache=False).logits[:, -1:].argmax(-1)], 1)
    rows = model(ids, use_cache=False).logits[0, :-1].log_softmax(-1)
    logprobs = [round(value, 5) for value in rows.gather(1, ids[0, 1:, None])[:, 0].tolist()]
    return {
        "prompt_ids": ids[0, :length].tolist(),
        "prompt_logprobs": logprobs[: length - 1],
        "token_ids": ids[0, length:].tolist(),
        "token_logprobs": logprobs[length - 1 :],
    }


def trained_head(model: Any, cases: list[Config]) -> dict[str, torch.Tensor]:
    """The tensors of an MTP head. Each case gains its guesses, as `head_chains`."""
    head = mtp.Head(model).requires_grad_(False)
    randomise(head)
    with torch.no_grad():
        mtp.fit(head.requires_grad_(), [case["prompt_ids"] + case["token_ids"] for case in cases])
        for case in cases:
            case["head_chains"] = mtp.chains(head, case["prompt_ids"], case["token_ids"])
    return {f"mtp.{name}": tensor.bfloat16() for name, tensor in head.state_dict().items()}


def write(folder: Path, config: Config) -> None:
    torch.manual_seed(0)
    model = build(config).float().eval().requires_grad_(False)
    randomise(model)
    model.generation_config.eos_token_id = EOS
    cases = [answers(model, length) for length in PROMPT_LENGTHS]
    head = trained_head(model, cases) if "mtp_num_hidden_layers" in config else None
    model.bfloat16().save_pretrained(folder)
    if head:
        file = folder / "model.safetensors"
        save_file({name: tensor.clone() for name, tensor in load_file(file).items()} | head, file, {"format": "pt"})
    if config["model_type"] == "granitemoehybrid":  # The published files have the older names for its layers.
        file = folder / "config.json"
        file.write_text(file.read_text().replace("linear_attention", "mamba").replace("full_attention", "attention"))
    shutil.copy(TOKENIZER, folder)
    (folder / "expected.json").write_text(json.dumps(cases) + "\n")


def convert(folder: Path, out: Path, *options: str) -> None:
    """Runs llama.cpp's converter. It knows tokenizers by a hash, so the tiny one is declared to be of GPT-2's kind."""
    import convert_hf_to_gguf
    from conversion import TextModel, get_model_class

    normal, control, unused = 1, 3, 5
    ids = json.loads(TOKENIZER.read_text())["model"]["vocab"]
    tokens = sorted(ids, key=ids.get) + [f"[PAD{index}]" for index in range(len(ids), VOCAB)]
    kinds = [control if token.startswith("<|") else unused if token.startswith("[PAD") else normal for token in tokens]
    config = json.loads((folder / "config.json").read_text())
    get_model_class(config["architectures"][0])  # Imports its module.

    def set_vocab(converter: Any) -> None:
        converter._set_vocab_gpt2()
        if mask := config.get("dflash_config", config).get("mask_token_id"):  # As DFlash's own method does.
            converter.gguf_writer.add_mask_token_id(mask)

    classes = [TextModel]
    for family in classes:
        family.get_vocab_base = lambda _: (tokens, kinds, "gpt-2")
        family.set_vocab = set_vocab
        family.no_mtp = family.mtp_only = False  # An earlier conversion leaves its options on the class.
        classes += family.__subclasses__()
    sys.argv = ["convert", str(folder), "--outtype", "bf16", "--outfile", str(out), "--model-name", "test", *options]
    convert_hf_to_gguf.main()


def main(source: str, *names: str) -> None:
    sys.path[:0] = [source, f"{source}/gguf-py"]
    for name in names or CONFIGS:
        folder = HERE / name
        write(folder, CONFIGS[name])
        if name == HEAD_APART:
            convert(folder, HERE / f"{name}.gguf", "--no-mtp")
            convert(folder, HERE / f"mtp-{name}.gguf", "--mtp")
            convert(folder, HERE.parent / "heads" / "mtp_q8_0.gguf", "--mtp", "--outtype", "q8_0")
        else:
            convert(folder, HERE / f"{name}.gguf")


if __name__ == "__main__":
    main(*sys.argv[1:])
