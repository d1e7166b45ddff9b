"""Write tiny heads for some of the families, their GGUF files, and what transformers' own drafters guess with them.

usage: record_heads.py LLAMA_CPP_SOURCE    Rewrites ../heads. Run it after record.py.
"""

import json
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import transformers
from configs import CONFIGS, HEADS, HIDDEN, VOCAB, WINDOWS, Config
from record import HERE, TOKENIZER, convert, randomise
from safetensors.torch import save_file
from transformers.generation import candidate_generator as drafters

OUT = HERE.parent / "heads"
LEVELS, BEST, ROUNDS = 3, 4, 12
SIZES = {"vocab_size": VOCAB, "intermediate_size": 32, "num_hidden_layers": 2, "max_position_embeddings": 512}
BLOCKS = {**SIZES, **HEADS, **WINDOWS, "hidden_size": HIDDEN, "block_size": LEVELS + 1, "mask_token_id": 2}
NO_IDS = {"bos_token_id": None, "eos_token_id": None, "pad_token_id": None}


def assistant(target: str, **own: Any) -> Any:
    text = {**CONFIGS[target], **SIZES, **WINDOWS, "hidden_size": 16, "num_attention_heads": 4}
    text |= {"hidden_size_per_layer_input": 0, "vocab_size_per_layer_input": 0, "num_kv_shared_layers": 2}
    text |= {"enable_moe_block": False, "use_double_wide_mlp": False}
    config = transformers.Gemma4AssistantConfig(text_config=text, backbone_hidden_size=HIDDEN, **own)
    return transformers.Gemma4AssistantForCausalLM(config)


def dflash(**own: Any) -> Any:
    return transformers.MuseGlimmerAssistantModel(transformers.MuseGlimmerAssistantConfig(**BLOCKS | NO_IDS | own))


# Each head's target, and how it is made.
MAKERS: dict[str, tuple[str, Callable[[], Any]]] = {
    "assistant": ("gemma4", lambda: assistant("gemma4")),
    "assistant_clusters": (
        "gemma4_moe",
        lambda: assistant("gemma4_moe", use_ordered_embeddings=True, num_centroids=12, centroid_intermediate_top_k=3),
    ),
    "dflash": ("muse_glimmer", lambda: dflash(target_layer_ids=[1, 0], sliding_window=2)),
    "dflash_qwen": ("qwen3_5", lambda: dflash(target_layer_ids=[0])),
}


def draft(head: Any, target: Any, ids: torch.Tensor, outputs: Any) -> Any:
    """The logits of each level after `ids`. `outputs` are the target's, for all but the last of them."""
    settings, embedding = transformers.GenerationConfig(max_length=512), target.get_input_embeddings()
    if isinstance(head, transformers.Gemma4AssistantForCausalLM):
        head.generation_config.num_assistant_tokens = LEVELS
        drafter: Any = drafters.SinglePositionMultiTokenCandidateGenerator(head, embedding, settings)
    else:
        drafter = drafters.DFlashTokenCandidateGenerator(head, embedding, target.get_output_embeddings(), settings)
    inputs = {"attention_mask": torch.ones_like(ids), "position_ids": torch.arange(ids.shape[1])[None]}
    return drafter.get_candidates(ids, inputs, outputs, is_first_iteration=False, n_last_matches=0)[1][0]


def best(head: Any, row: torch.Tensor) -> list[tuple[int, float]]:
    if getattr(head, "masked_embedding", None):  # The tokens that are left out share the lowest logit.
        row = row.masked_fill(row == row.min(), -torch.inf)
    logprobs, tokens = row.log_softmax(-1).topk(BEST)
    return [(token, round(logprob, 5)) for token, logprob in zip(tokens.tolist(), logprobs.tolist(), strict=True)]


def fit_and_guess(head: Any, target: Any, cases: list[Config]) -> list[Config]:
    """Half teaches the head the target's answers, so that it guesses both right and wrong."""
    points = []
    for case in cases:
        text = torch.tensor([case["prompt_ids"] + case["token_ids"]])
        for length in range(len(case["prompt_ids"]) + 1, text.shape[1] - LEVELS + 1):
            wanted = {"output_hidden_states": True, "return_shared_kv_states": True}
            outputs = target(text[:, : length - 1], use_cache=False, **wanted)
            points.append((text[:, :length], outputs, text[0, length : length + LEVELS]))
    optimiser = torch.optim.Adam(head.requires_grad_().parameters(), 1e-2)
    with mock.patch("torch.no_grad", torch.enable_grad):  # The assistant's drafter would drop the gradients.
        for _ in range(ROUNDS):
            optimiser.zero_grad()
            for ids, outputs, truth in points:
                torch.nn.functional.cross_entropy(draft(head, target, ids, outputs), truth).backward()
            optimiser.step()
    for tensor in head.requires_grad_(False).parameters():
        tensor.copy_(tensor.bfloat16())
    return [
        {"ids": ids[0].tolist(), "levels": [best(head, row) for row in draft(head, target, ids, outputs)]}
        for ids, outputs, _ in points
    ]


def save_as_qwen3(head: Any, folder: Path) -> None:
    """The first DFlash heads have the same layers, under a Qwen3 config and other names."""
    folder.mkdir(exist_ok=True)
    own = {key: getattr(head.config, key) for key in ["mask_token_id", "target_layer_ids"]}
    config = {key: getattr(head.config, key) for key in [*BLOCKS, "rms_norm_eps"] if key not in own}
    config |= {"architectures": ["DFlashDraftModel"], "model_type": "qwen3", "dflash_config": own}
    config |= {"rope_theta": head.config.default_theta, "use_sliding_window": True, "num_target_layers": 2}
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    tensors = head.state_dict().items()
    renamed = {name.removeprefix("encoder.").replace("output_norm_enc", "hidden_norm"): one for name, one in tensors}
    save_file(renamed, folder / "model.safetensors", {"format": "pt"})


def write(name: str) -> None:
    torch.manual_seed(0)
    family, make = MAKERS[name]
    is_nested = "text_config" in json.loads((HERE / family / "config.json").read_text())
    auto: Any = transformers.AutoModelForImageTextToText if is_nested else transformers.AutoModelForCausalLM
    target = auto.from_pretrained(HERE / family, dtype=torch.float32).eval().requires_grad_(False)
    head, folder = make().eval().requires_grad_(False), OUT / name
    randomise(head)
    if getattr(head, "masked_embedding", None):
        head.masked_embedding.token_ordering.copy_(torch.randperm(VOCAB))
    drafts = fit_and_guess(head, target, json.loads((HERE / family / "expected.json").read_text()))
    if name == "dflash_qwen":
        save_as_qwen3(head.bfloat16(), folder)
    else:
        head.bfloat16().save_pretrained(folder)
        (folder / "generation_config.json").unlink(missing_ok=True)
    if name.startswith("assistant"):  # The published ones have a tokenizer, and the converter reads it.
        shutil.copy(TOKENIZER, folder)
    (folder / "expected.json").write_text(json.dumps({"target": family, "drafts": drafts}) + "\n")
    convert(folder, OUT / f"{name}.gguf", "--target-model-dir", str(HERE / family))


def main(source: str) -> None:
    sys.path[:0] = [source, f"{source}/gguf-py"]
    OUT.mkdir(exist_ok=True)
    for name in MAKERS:
        write(name)


if __name__ == "__main__":
    main(sys.argv[1])
