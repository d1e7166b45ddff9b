import itertools

import numpy as np
import pytest
from decode_llm.llama_cpp import DraftModel

gguf = pytest.importorskip("gguf")
llama_cpp = pytest.importorskip("llama_cpp")

HIDDEN, LENGTH = 64, 100
TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    """A Llama of one layer with random weights. Its attention is weak, so its text repeats."""
    path, random = tmp_path_factory.mktemp("model") / "tiny.gguf", np.random.default_rng(0)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(1)
    writer.add_context_length(512)
    writer.add_embedding_length(HIDDEN)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_head_count(2)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(TOKENS)
    for name in ["token_embd", "output"]:
        writer.add_tensor(f"{name}.weight", random.normal(size=(len(TOKENS), HIDDEN)).astype(np.float32))
    for name in ["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"]:
        writer.add_tensor(f"{name}.weight", np.ones(HIDDEN, np.float32))
    for name in ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]:
        writer.add_tensor(f"blk.0.{name}.weight", random.normal(scale=0.1, size=(HIDDEN, HIDDEN)).astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return str(path)


def answers(model_path, prompts, draft_model):
    """For each prompt, the greedy tokens and the number of calls to the model."""
    options = {"logits_all": True, "n_threads": 1, "n_threads_batch": 1, "verbose": False}
    llama, calls, results = llama_cpp.Llama(model_path, draft_model=draft_model, **options), [], []
    evaluate = llama.eval
    llama.eval = lambda tokens: (calls.append(tokens), evaluate(tokens))
    for prompt in prompts:
        calls.clear()
        results.append((list(itertools.islice(llama.generate(prompt, temp=0), LENGTH)), len(calls)))
    return zip(*results, strict=True)


def test_drafts_change_no_token_and_carry_over_to_later_requests(model_path):
    prompts = [[1, 40, 50, 60], [1, 70, 80], [1, 40, 50, 60]]
    expected, plain_calls = answers(model_path, prompts, None)
    actual, calls = answers(model_path, prompts, DraftModel())
    assert actual == expected
    assert calls[2] < calls[0] <= plain_calls[0] and calls[2] < LENGTH / 4
