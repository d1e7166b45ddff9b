import itertools

import pytest
from decode_llm.transformers import beam_search
from decode_llm.transformers._runner import CACHE_FIELD
from tiny_models import END, VOCAB, EndsWith, causal, encoder_decoder, in_a_cycle, prompts, torch, transformers

DETAILS = {"return_dict_in_generate": True, "output_scores": True}
BOTH_KINDS = pytest.mark.parametrize("build", [causal, encoder_decoder])


def check(model, inputs, **options):
    options = {"num_beams": 3, "num_return_sequences": 3, "max_new_tokens": 12, **DETAILS, **inputs, **options}
    expected = model.generate(**options)
    actual = model.generate(**options, custom_generate=beam_search)
    assert type(actual) is type(expected)
    assert actual.sequences.tolist() == expected.sequences.tolist()
    torch.testing.assert_close(actual.sequences_scores, expected.sequences_scores, atol=1e-4, rtol=1e-4)
    assert actual.beam_indices.tolist() == expected.beam_indices.tolist()
    torch.testing.assert_close(token_scores(model, actual), token_scores(model, expected), atol=1e-4, rtol=1e-4)


def token_scores(model, output):
    return model.compute_transition_scores(output.sequences, output.scores, output.beam_indices)


def generated(output):
    """Each result's tokens, without the prompt or padding."""
    tails = output.sequences[:, -output.beam_indices.shape[1] :]
    return [tail[rows >= 0].tolist() for tail, rows in zip(tails, output.beam_indices, strict=True)]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_new_tokens": 1},
        {"num_beams": 7, "num_return_sequences": 2},
        {"eos_token_id": None},
        {"eos_token_id": [END, 5, 9], "length_penalty": 0.0},
        {"eos_token_id": [END, 5, 9], "early_stopping": True, "repetition_penalty": 1.4},
        {"eos_token_id": [END, 5], "early_stopping": "never", "length_penalty": 2.0, "pad_token_id": 2},
        {"no_repeat_ngram_size": 2, "min_new_tokens": 4, "forced_eos_token_id": END},
        {"encoder_no_repeat_ngram_size": 1, "encoder_repetition_penalty": 1.3, "renormalize_logits": True},
        {"prefix_allowed_tokens_fn": in_a_cycle, "eos_token_id": [END, 5, 9], "early_stopping": True},
        {"stopping_criteria": [EndsWith(6)]},
        {"max_time": 0.0, "eos_token_id": None},
        {"use_cache": False},
    ],
)
@BOTH_KINDS
def test_beams_give_the_results_of_generate(build, options):
    check(build(), prompts(3, 8, 6), **options)


@pytest.mark.parametrize(
    ("family", "settings"),
    [("starcoder2", {"sliding_window": 4}), ("mamba", {}), ("lfm2", {"layer_types": ["conv", "full_attention"]})],
)
def test_other_kinds_of_cache_follow_the_beams(family, settings):
    check(causal(family, **settings), prompts(3, 8))


@BOTH_KINDS
def test_one_beam_is_greedy_decoding(build):
    options = {"max_new_tokens": 12, "eos_token_id": [END, 5, 9], "repetition_penalty": 1.4, **prompts(3, 8, 6)}
    assert build().generate(**options, custom_generate=beam_search).tolist() == build().generate(**options).tolist()


def test_embeddings_can_stand_for_the_prompt():
    model, inputs = causal(), prompts(4, 9)
    inputs["inputs_embeds"] = model.get_input_embeddings()(inputs.pop("input_ids"))
    check(model, inputs)


def test_the_callers_cache_may_hold_a_prefix_for_every_beam():
    model, inputs, cache = causal(), prompts(8, 8), transformers.DynamicCache()
    model(inputs["input_ids"][:, :5].repeat_interleave(3, dim=0), **{CACHE_FIELD: cache})
    options = {"num_beams": 3, "max_new_tokens": 8, **inputs}
    actual = model.generate(**options, **{CACHE_FIELD: cache}, custom_generate=beam_search)
    assert actual.tolist() == model.generate(**options).tolist()


def test_a_prompt_is_evaluated_once_and_leaves_the_batch_when_it_is_done():
    model, rows = causal(), []
    model.register_forward_hook(lambda _module, _inputs, outputs: rows.append(len(outputs.logits)))

    def first_ends_early(batch, ids):
        return [END] if batch == 0 and len(ids) > 5 else list(range(3, VOCAB))

    options = {"num_beams": 3, "max_new_tokens": 4, "prefix_allowed_tokens_fn": first_ends_early}
    model.generate(**prompts(5, 5), **options, custom_generate=beam_search)
    assert rows == [2, 6, 3, 3]


def next_logprobs(model, prompt, tails):
    """The log-probabilities after each place of equally long tails, with no cache and no padding."""
    tails = torch.tensor(tails, dtype=torch.long)
    prompt = prompt.expand(len(tails), -1)
    if model.config.is_encoder_decoder:
        starts = torch.full((len(tails), 1), model.config.decoder_start_token_id)
        logits = model(prompt, decoder_input_ids=torch.cat([starts, tails], dim=-1)).logits
    else:
        logits = model(torch.cat([prompt, tails], dim=-1)).logits[:, prompt.shape[1] - 1 :]
    return logits.detach().log_softmax(-1)


@BOTH_KINDS
def test_groups_give_the_results_of_a_plain_diverse_search(build):
    model, inputs, penalty = build(), prompts(6, 6), 1.5
    expected = []
    for prompt in inputs["input_ids"]:
        groups = [[(0.0, [])] for _ in range(3)]
        for _ in range(5):
            taken = torch.zeros(VOCAB)
            for group in groups:
                rows = next_logprobs(model, prompt, [tail for _, tail in group])[:, -1] - penalty * taken
                longer = [
                    (total + float(row[token]), [*tail, token])
                    for (total, tail), row in zip(group, rows, strict=True)
                    for token in range(VOCAB)
                ]
                group[:] = sorted(longer, reverse=True)[:2]
                for _, tail in group:
                    taken[tail[-1]] += 1
        expected += sorted(itertools.chain(*groups), reverse=True)

    options = {"num_beams": 6, "num_return_sequences": 6, "num_beam_groups": 3, "diversity_penalty": penalty}
    options |= {"max_new_tokens": 5, "eos_token_id": None, **DETAILS}
    output = model.generate(**inputs, **options, custom_generate=beam_search)
    assert generated(output) == [tail for _, tail in expected]
    assert output.sequences_scores.tolist() == pytest.approx([total / 5 for total, _ in expected], abs=1e-4)


def contains(tokens, phrase):
    return any(tokens[start : start + len(phrase)] == phrase for start in range(len(tokens)))


@BOTH_KINDS
def test_forced_words_find_the_best_of_all_sequences_that_have_them(build):
    model, inputs = build(), prompts(6)
    tails = [list(tail) for tail in itertools.product(range(VOCAB), repeat=3)]
    tails = [tail for tail in tails if 7 in tail and (4 in tail or contains(tail, [9, 3]))]
    logprobs = next_logprobs(model, inputs["input_ids"], tails)[:, :3]
    totals = logprobs.gather(-1, torch.tensor(tails)[..., None]).sum((1, 2))

    options = {"num_beams": 24, "max_new_tokens": 3, "eos_token_id": None, "force_words_ids": [[7], [[4], [9, 3]]]}
    output = model.generate(**inputs, **options, **DETAILS, custom_generate=beam_search)
    assert generated(output) == [tails[totals.argmax()]]
    assert output.sequences_scores.item() == pytest.approx(totals.max().item() / 3, abs=1e-4)


@BOTH_KINDS
def test_forced_words_combine_with_processors_that_tell_prompts_apart(build):
    def not_its_own_number(batch, _ids):
        return [token for token in range(VOCAB) if token % 4 != batch]

    model, phrase = build(), [7, 10, 3]
    options = {"num_beams": 2, "num_return_sequences": 2, "max_new_tokens": 9, "force_words_ids": [phrase]}
    options |= {"prefix_allowed_tokens_fn": not_its_own_number, "repetition_penalty": 1.2, **DETAILS}
    output = model.generate(**prompts(3, 8), **options, custom_generate=beam_search)
    for row, (tokens, scores) in enumerate(zip(generated(output), token_scores(model, output), strict=True)):
        assert contains(tokens, phrase)
        assert all(token % 4 != row // 2 for token in tokens)
        assert scores.sum().item() / len(tokens) == pytest.approx(output.sequences_scores[row].item(), abs=1e-4)


def test_forced_words_that_do_not_fit_give_a_warning():
    options = {"num_beams": 2, "max_new_tokens": 2, "force_words_ids": [torch.tensor([7, 8, 9])]}
    with pytest.warns(UserWarning, match="no sequence for prompt 0 has all of `force_words_ids`"):
        causal().generate(**prompts(5), **options, custom_generate=beam_search)


def test_sequences_that_do_not_exist_are_empty_and_score_minus_infinity():
    options = {"num_beams": 3, "num_return_sequences": 3, "prefix_allowed_tokens_fn": lambda *_: [END], **DETAILS}
    output = causal().generate(**prompts(5), **options, max_new_tokens=4, custom_generate=beam_search)
    assert generated(output) == [[END], [], []]
    assert output.sequences_scores[1:].tolist() == [-torch.inf] * 2
