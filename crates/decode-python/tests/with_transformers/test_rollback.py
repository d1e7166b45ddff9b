"""Rejected guesses leave no trace in a cache: on recurrent layers, and when the caller's code raises in mid-step."""

import copy

import pytest
from decode_llm.transformers import Speculation, _speculation
from decode_llm.transformers._rollback import state_bytes
from decode_llm.transformers._runner import CACHE_FIELD
from oracle import check
from tiny_models import causal, prompts, torch, transformers

SHORT = {"max_new_tokens": 24, "eos_token_id": None}
DELTA_NET = {"layer_types": ["linear_attention", "full_attention"], "linear_num_key_heads": 2}
DELTA_NET |= {"linear_num_value_heads": 4, "linear_key_head_dim": 8, "linear_value_head_dim": 8}
MAMBA2 = {"mamba_n_heads": 8, "mamba_d_state": 4, "mamba_chunk_size": 8}
EXPERTS = {"num_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 16}
CONVOLUTION = {"layer_types": ["conv", "full_attention"]}
SETTINGS = {
    "qwen3_5_text": DELTA_NET,
    "qwen3_5_moe_text": DELTA_NET | EXPERTS | {"shared_expert_intermediate_size": 16},
    "granitemoehybrid": MAMBA2 | {"layer_types": ["mamba", "attention"], "num_local_experts": 2},
    "lfm2": CONVOLUTION,
    "lfm2_moe": CONVOLUTION | EXPERTS | {"num_dense_layers": 1},
    "lfm3": {"layer_types": ["conv", "sliding_attention"], "sliding_window": 5},
    "mamba": {},
    "falcon_h1": MAMBA2 | {"mamba_d_ssm": 64, "mamba_d_head": 8},
}
WINDOWS = {"sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"]}


def new_cache(model):
    return {CACHE_FIELD: transformers.DynamicCache(config=model.config)}


@pytest.mark.parametrize("family", SETTINGS)
@pytest.mark.parametrize("lengths", [(9,), (1, 11, 7)])
def test_recurrent_models_get_chains(family, lengths):
    report = check(causal(family, **SETTINGS[family]), prompts(*lengths), **SHORT)
    assert report.mode == "chain" and report.steps < report.tokens / 2


@pytest.mark.parametrize("family", SETTINGS)
def test_a_recurrent_cache_carries_a_chat_from_turn_to_turn(family):
    model, speculation, ids = causal(family, **SETTINGS[family]), Speculation(draft_size=12), prompts(9)["input_ids"]
    theirs, ours = new_cache(model), new_cache(model)
    for method in (speculation, speculation, None):
        options = {"attention_mask": torch.ones_like(ids), "max_new_tokens": 8, "eos_token_id": None}
        expected = model.generate(ids, **options, **theirs)
        assert model.generate(ids, **options, **ours, custom_generate=method).tolist() == expected.tolist()
        ids = torch.cat([expected, prompts(4)["input_ids"]], dim=-1)


def test_a_model_that_records_no_past_states_gets_no_guesses():
    layers = {"num_hidden_layers": 6, "attn_layer_period": 2, "attn_layer_offset": 1, "tie_word_embeddings": True}
    report = check(causal("zamba", use_mamba_kernels=False, **layers), prompts(9), **SHORT)
    assert (report.mode, report.steps) == ("plain", 24) and "does not record" in report.reason


def test_the_states_that_a_step_records_are_bounded(monkeypatch):
    model, cache, widths = causal("mamba"), new_cache(causal("mamba")), []
    model(prompts(1)["input_ids"], **cache)
    monkeypatch.setattr(_speculation, "_MAX_RECORDED_BYTES", 3 * state_bytes(cache[CACHE_FIELD]))
    monkeypatch.setattr(Speculation, "_size", lambda *_: 12)
    model.register_forward_hook(lambda _module, _inputs, outputs: widths.append(outputs.logits.shape[1]))
    check(model, prompts(9), Speculation(), **SHORT)
    assert max(widths) == 1 + 3


class Hangup(Exception):
    pass


class Fuse:
    """A streamer, a processor or a hook that raises at its `count`th call."""

    def __init__(self, count):
        self.left = count

    def put(self, _tokens):
        self.left -= 1
        if self.left == 0:
            raise Hangup

    def __call__(self, _ids, scores):
        self.put(None)
        return scores


def assert_holds_a_prefix(model, cache, ids):
    """The cache gives the logits that no cache gives, for the token of `ids` after those that it holds."""
    held = int(cache[CACHE_FIELD].get_seq_length())
    actual = model(ids[:, held : held + 1], **copy.deepcopy(cache)).logits
    torch.testing.assert_close(actual[:, -1], model(ids[:, : held + 1]).logits[:, -1], atol=2e-4, rtol=0)
    return held


@pytest.fixture(scope="module", params=["llama", "gemma2", "qwen3_5_text", "falcon_h1"])
def taught(request):
    """A model, its answer, and a speculation whose guesses at that answer are right."""
    model = causal(request.param, **(SETTINGS | {"llama": {}, "gemma2": WINDOWS})[request.param])
    speculation = Speculation(draft_size=12)
    return model, model.generate(**prompts(9), **SHORT, custom_generate=speculation), speculation


@torch.no_grad()
@pytest.mark.parametrize(("option", "count", "held"), [("streamer", 5, 12), ("logits_processor", 3, 11)])
def test_after_an_exception_the_cache_holds_what_generate_leaves(taught, option, count, held):
    model, ids, speculation = taught
    for method in (None, speculation):
        cache, fuse = new_cache(model), Fuse(count) if option == "streamer" else [Fuse(count)]
        with pytest.raises(Hangup):
            model.generate(**prompts(9), **SHORT, **cache, **{option: fuse}, custom_generate=method)
        assert assert_holds_a_prefix(model, cache, ids) == held


@torch.no_grad()
def test_a_call_that_fails_between_layers_leaves_no_guess(taught):
    (model, ids, speculation), cache = taught, new_cache(taught[0])
    with model.model.layers[1].register_forward_pre_hook(Fuse(2)), pytest.raises(Hangup):
        model.generate(**prompts(9), **SHORT, **cache, custom_generate=speculation)
    assert assert_holds_a_prefix(model, cache, ids) == 9
