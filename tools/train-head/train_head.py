"""Trains a multi-token prediction head for a small model of the Llama family, on one CPU thread."""

import argparse
import json
import random
import time
from pathlib import Path

import torch
from corpus import ATTENTION, Corpus, Text, collect, load_chats, opening
from head import Head
from safetensors.torch import save_file
from training import agreement, train
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import cached_file

COLLECTING_SHARE = 0.45
HELD_OUT = 16


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a name on the hub, or a folder")
    parser.add_argument("chats", type=Path, help="JSON Lines, each an object with `messages`")
    parser.add_argument("out", type=Path, help="a new folder for the head")
    parser.add_argument("--minutes", type=float, default=20, help="CPU time to spend (default: %(default)s)")
    parser.add_argument("--states", type=Path, help="keeps the texts and their states here, or reuses those it finds")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if not 0 < arguments.minutes < float("inf"):
        parser.error(f"--minutes is {arguments.minutes}; give a number above 0")
    if not arguments.chats.is_file():
        parser.error(f"{arguments.chats} is not a file")
    if (arguments.out / "model.safetensors").exists():
        parser.error(f"{arguments.out} already holds weights; name another folder")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    seconds = arguments.minutes * 60
    torch.set_num_threads(1)
    torch.manual_seed(arguments.seed)
    random.seed(arguments.seed)

    chats = load_chats(arguments.chats)
    config = json.loads(Path(cached_file(arguments.model, "config.json")).read_text(encoding="utf-8"))
    if config.get("model_type") != "llama":
        raise SystemExit(f"{arguments.model} is of type {config.get('model_type')}; this script takes only llama")
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    if tokenizer.chat_template is None:
        raise SystemExit(f"{arguments.model} has no chat template; name a chat model")
    model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.bfloat16, attn_implementation=ATTENTION)
    model.requires_grad_(False)
    arguments.out.mkdir(parents=True, exist_ok=True)

    began = time.process_time()
    if arguments.states and arguments.states.exists():
        kept = torch.load(arguments.states)
        if kept["model"] != arguments.model:
            raise SystemExit(f"{arguments.states} holds states of {kept['model']}; name another file")
        corpus = Corpus(*([Text(*text) for text in texts] for texts in kept["texts"]))
    else:
        corpus = collect(model, tokenizer, chats, seconds * COLLECTING_SHARE)
        if arguments.states:
            texts = [[tuple(text) for text in texts] for texts in corpus]
            torch.save({"model": arguments.model, "texts": texts}, arguments.states)

    head, first = Head(model), len(opening(tokenizer))
    left = max(seconds - (time.process_time() - began), seconds / 4)
    train(head, model, Corpus(corpus.read, corpus.written[:-HELD_OUT]), first, left)
    tensors = {f"mtp.{name}": tensor.bfloat16() for name, tensor in head.state_dict().items()}
    save_file(tensors, arguments.out / "model.safetensors")
    (arguments.out / "config.json").write_text(json.dumps({**config, "mtp_num_hidden_layers": 1}, indent=2) + "\n")

    rates = ", ".join(f"{rate:.1%}" for rate in agreement(head, model, corpus.written[-HELD_OUT:], first))
    print(f"saved to {arguments.out}. Guesses right at each level, on chats that were held out: {rates}")


if __name__ == "__main__":
    main()
