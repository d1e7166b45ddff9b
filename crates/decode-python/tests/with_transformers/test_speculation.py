import logging
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from decode_llm import DraftCache
from decode_llm.transformers import Speculation
from decode_llm.transformers._runner import CACHE_FIELD
from oracle import ENDLESS, check
from tiny_models import END, VOCAB, EndsWith, causal, in_a_cycle, prompts, torch, transformers

MIXED = {"sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = {"num_local_experts": 2, "num_experts_per_tok": 1}
MODELS = [
    ("llama", {}, "tree"),
    ("llama", {"attention": "eager"}, "tree"),
    ("gpt2", {}, "tree"),
    ("starcoder2", {"sliding_window": 5}, "tree"),
    ("starcoder2", {"sliding_window": 2}, "tree"),
    ("starcoder2", {"sliding_window": 30}, "tree"),
    ("gemma2", MIXED, "tree"),
    ("gpt_oss", MIXED | EXPERTS, "tree"),
    ("bloom", {}, "chain"),
    ("gpt_neo", {"attention_types": [[["global", "local"], 1]], "window_size": 5}, "chain"),
    ("llama4_text", {"attention_chunk_size": 6, "intermediate_size_mlp": 64, **EXPERTS}, "chain"),
]


@pytest.mark.parametrize(("family", "settings", "mode"), MODELS)
@pytest.mark.parametrize("lengths", [(9,), (3, 11, 7)])
def test_each_kind_of_model_gives_the_tokens_of_generate(family, settings, mode, lengths):
    report = check(causal(family, **settings), prompts(*lengths), **ENDLESS)
    assert (report.mode, report.tokens) == (mode, 40)
    assert report.steps < 30


def test_attention_that_takes_no_mask_of_ours_gets_chains(caplog):
    """Flash attention needs a GPU, and is treated as any attention that is not known to take a tree."""
    transformers.AttentionInterface.register("other", transformers.AttentionInterface()["sdpa"])
    transformers.AttentionMaskInterface.register("other", transformers.AttentionMaskInterface()["sdpa"])
    with caplog.at_level(logging.WARNING, "decode_llm.transformers"):
        report = check(causal("starcoder2", attention="other", sliding_window=5), prompts(4, 9), **ENDLESS)
    assert report.mode == "chain" and report.steps < 30
    ours = [record.message for record in caplog.records if record.name == "decode_llm.transformers"]
    assert ours == [f"Starcoder2ForCausalLM gets chains instead of trees, because {report.reason}"]
    assert "other attention" in report.reason


@pytest.mark.parametrize("options", [{"use_cache": False}, {"cache_implementation": "static"}])
def test_a_cache_that_cannot_be_rolled_back_gets_no_guesses(options):
    report = check(causal(), prompts(4, 9), **ENDLESS, **options)
    assert (report.mode, report.steps) == ("plain", 40)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_new_tokens": 1},
        {"max_new_tokens": 2},
        {"eos_token_id": [END, 5], "min_new_tokens": 12},
        {"repetition_penalty": 1.4, "no_repeat_ngram_size": 3, "forced_eos_token_id": END},
        {"bad_words_ids": [[4], [7, 9]], "suppress_tokens": [11], "begin_suppress_tokens": [3, 8]},
        {"prefix_allowed_tokens_fn": in_a_cycle},
        {"stopping_criteria": [EndsWith(6, 13)]},
        {"stopping_criteria": [EndsWith(6, 13)], "eos_token_id": None},
        {"prefill_chunk_size": 4},
        {"max_time": 0.0},
        {"do_sample": True, "temperature": 0.4, "top_p": 0.9},
        {"do_sample": True, "top_k": 3, "num_return_sequences": 2},
    ],
)
@pytest.mark.parametrize("lengths", [(9,), (3, 11, 7)])
def test_the_options_of_generate_are_honoured(options, lengths):
    check(causal(), prompts(*lengths), **options)


def test_sampling_accepts_guesses_too():
    assert check(causal(), prompts(9), do_sample=True, temperature=0.7, **ENDLESS).steps < 25


def test_processors_that_keep_state_work():
    check(causal(), prompts(9), guidance_scale=1.5, **ENDLESS)


@pytest.mark.parametrize("lengths", [(9,), (3, 11)])
@pytest.mark.parametrize("draft_size", [None, 0, np.int64(1), 256])
def test_any_draft_size_gives_the_same_tokens(draft_size, lengths):
    check(causal(), prompts(*lengths), Speculation(draft_size=draft_size), **ENDLESS)


def test_processors_criteria_and_the_streamer_get_the_calls_that_generate_makes():
    def calls(**options):
        seen = []

        class Processor:
            def __call__(self, ids, scores):
                seen.append(("process", ids.tolist()))
                return scores

        class Streamer:
            def put(self, tokens):
                seen.append(("put", tokens.tolist()))

            def end(self):
                seen.append("end")

        def criterion(ids, scores):
            seen.append(("stop", ids.tolist()))
            return torch.zeros(len(ids), dtype=torch.bool)

        watchers = {"logits_processor": [Processor()], "stopping_criteria": [criterion], "streamer": Streamer()}
        causal().generate(**prompts(9), **ENDLESS, **watchers, **options)
        return seen

    speculation = Speculation(draft_size=12)
    assert calls(custom_generate=speculation) == calls(custom_generate=speculation) == calls()
    assert speculation.last_report.steps < 20


@pytest.mark.parametrize(
    ("family", "settings", "is_built_for_it", "mode"),
    [("llama", {}, False, "tree"), ("gemma2", MIXED, True, "tree"), ("gemma2", MIXED, False, "chain")],
)
def test_the_callers_cache_carries_a_chat_from_turn_to_turn(family, settings, is_built_for_it, mode):
    model, speculation = causal(family, **settings), Speculation(draft_size=12)
    cache = transformers.DynamicCache(config=model.config if is_built_for_it else None)
    ids = prompts(9)["input_ids"]
    for method in (speculation, speculation, None):
        options = {"attention_mask": torch.ones_like(ids), **ENDLESS}
        expected = model.generate(ids, **options)
        actual = model.generate(ids, **options, **{CACHE_FIELD: cache}, custom_generate=method)
        assert actual.tolist() == expected.tolist()
        assert cache.get_seq_length() == expected.shape[1] - 1
        ids = torch.cat([expected, prompts(4)["input_ids"]], dim=-1)
    assert speculation.last_report.mode == mode


def test_embeddings_can_stand_for_the_prompt():
    model, inputs = causal(), prompts(4, 9)
    inputs["inputs_embeds"] = model.get_input_embeddings()(inputs.pop("input_ids"))
    assert check(model, inputs, **ENDLESS).steps < 30


def test_guesses_take_the_last_token_type():
    inputs = prompts(9) | {"token_type_ids": torch.tensor([[3] * 8 + [4]])}
    assert check(causal("gpt2"), inputs, **ENDLESS).steps < 30


def test_no_guess_goes_past_the_last_position():
    model = causal("gpt2", max_position_embeddings=30)
    check(model, prompts(9), eos_token_id=None, stopping_criteria=[lambda ids, _: torch.tensor([ids.shape[1] > 30])])


LONG_ROPE = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4, "factor": 4.0}


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("llama", {"max_position_embeddings": 25, "rope_parameters": {"rope_type": "dynamic", "factor": 8.0}}),
        ("llama", {"rope_parameters": LONG_ROPE | {"original_max_position_embeddings": 25}}),
        ("phi3", {"original_max_position_embeddings": 25, "rope_parameters": LONG_ROPE}),
    ],
)
def test_guesses_do_not_change_frequencies_that_depend_on_the_length(family, settings):
    assert check(causal(family, **settings), prompts(9), **ENDLESS).steps < 35


def test_half_precision_runs_and_nearly_gives_the_logits_of_generate():
    model, speculation = causal("gemma2", **MIXED).to(torch.bfloat16), Speculation(draft_size=12)
    options = {"return_dict_in_generate": True, "output_logits": True, **ENDLESS, **prompts(9)}
    output = model.generate(**options, custom_generate=speculation)
    expected = model(output.sequences).logits[0, 8:-1].float()
    torch.testing.assert_close(torch.cat(output.logits), expected, atol=0.15, rtol=0)


def test_a_draft_cache_is_filled_and_can_be_shared():
    model, cache = causal(), DraftCache()
    first, second = Speculation(cache, draft_size=12), Speculation(cache, draft_size=12)
    for speculation in (first, second):
        model.generate(**prompts(9), **ENDLESS, custom_generate=speculation)
    assert cache.sequences >= 1
    assert second.last_report.steps < first.last_report.steps / 2


def test_threads_can_share_one_speculation():
    model, speculation = causal(), Speculation()

    def answer(seed, method=speculation):
        return model.generate(**prompts(9, seed=seed), **ENDLESS, custom_generate=method).tolist()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(answer, range(6))) == [answer(seed, None) for seed in range(6)]


def test_a_draft_cache_of_another_tokenizer_is_refused():
    model, cache = causal(), DraftCache()
    start = model.generate(**prompts(9), max_new_tokens=1, eos_token_id=None)[0].tolist()
    cache.insert([*start, VOCAB + 5])
    with pytest.raises(ValueError, match=f"holds token {VOCAB + 5}, but the model has only {VOCAB}"):
        model.generate(**prompts(9), **ENDLESS, custom_generate=Speculation(cache, draft_size=4))


def test_a_prompt_may_hold_tokens_that_the_output_matrix_lacks():
    model, inputs = causal(), prompts(9)
    model.lm_head = torch.nn.Linear(32, VOCAB - 8, bias=False)
    inputs["input_ids"] = torch.tensor([[each for token in range(2, VOCAB - 8) for each in (token, VOCAB - 1)]])
    inputs["attention_mask"] = torch.ones_like(inputs["input_ids"])
    assert check(model, inputs, **ENDLESS).steps < 30


def test_the_output_matrix_may_have_tokens_that_the_embedding_lacks():
    model = causal()
    model.lm_head = torch.nn.Linear(32, VOCAB + 8, bias=False)
    assert check(model, prompts(9), suppress_tokens=list(range(VOCAB, VOCAB + 8)), **ENDLESS).steps < 30


def test_a_pickled_speculation_keeps_what_it_has_learned():
    model, speculation = causal(), Speculation(draft_size=12)
    expected = model.generate(**prompts(9), **ENDLESS, custom_generate=speculation)
    restored = pickle.loads(pickle.dumps(speculation))
    assert model.generate(**prompts(9), **ENDLESS, custom_generate=restored).tolist() == expected.tolist()
    assert restored.last_report.steps < speculation.last_report.steps / 2
