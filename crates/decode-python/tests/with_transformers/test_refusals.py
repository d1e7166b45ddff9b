import pytest
from decode_llm import ClosedSet
from decode_llm.transformers import Speculation, _versions, beam_search
from tiny_models import VOCAB, causal, encoder_decoder, prompts, torch, transformers


class Streamer:
    def put(self, tokens):
        pass


def generate(method, **options):
    return causal().generate(**prompts(5), max_new_tokens=4, **options, custom_generate=method)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("assistant_model", causal()),
        ("assistant_early_exit", 1),
        ("prompt_lookup_num_tokens", 3),
        ("use_mtp", True),
        ("penalty_alpha", 0.6),
        ("dola_layers", "low"),
        ("low_memory", True),
        ("constraints", [object()]),
        ("synced_gpus", True),
        ("output_attentions", True),
        ("output_hidden_states", True),
    ],
)
@pytest.mark.parametrize("method", [Speculation(), beam_search])
def test_neither_method_ignores_an_option(method, name, value):
    with pytest.raises(ValueError, match=f"does not support `{name}"):
        generate(method, **{name: value})


@pytest.mark.parametrize(
    ("name", "value"),
    [("num_beams", 2), ("num_beam_groups", 2), ("diversity_penalty", 1.0), ("force_words_ids", [[3]])],
)
def test_speculation_refuses_the_options_of_beams(name, value):
    with pytest.raises(ValueError, match=f"Speculation does not support `{name}.*beam_search"):
        generate(Speculation(), **{name: value})


def test_a_model_that_fsdp_shards_is_refused(monkeypatch):
    monkeypatch.setattr(transformers.generation.utils, "is_fsdp_managed_module", lambda _model: True)
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 2)
    with pytest.raises(ValueError, match="does not support `synced_gpus=True`"):
        generate(Speculation())


def test_speculation_refuses_an_encoder_decoder():
    with pytest.raises(ValueError, match="BartForConditionalGeneration is an encoder-decoder"):
        encoder_decoder().generate(**prompts(5), max_new_tokens=4, custom_generate=Speculation())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"do_sample": True}, "does not support `do_sample=True`"),
        ({"do_sample": True, "num_beams": 1, "allowed": [[3]]}, "`allowed` with sampling"),
        ({"allowed": [ClosedSet([[3]])] * 2}, "2 sets for 1 prompts"),
        ({"allowed": ClosedSet([[VOCAB]])}, f"{VOCAB}"),
        ({"streamer": Streamer()}, "does not support `streamer`"),
        ({"guidance_scale": 1.5}, "does not support `guidance_scale=1.5`"),
        ({"cache_implementation": "static"}, "static cache.*`cache_implementation`"),
        ({"num_beams": 0}, "`num_beams` must be at least 1, not 0"),
        ({"num_beam_groups": 3, "diversity_penalty": 1.0}, "4 beams do not split into 3"),
        ({"diversity_penalty": 1.0}, "diversity penalty"),
        ({"length_penalty": float("nan")}, "length penalty"),
        ({"force_words_ids": [[VOCAB]]}, f"{VOCAB}"),
        *[({"force_words_ids": words}, "`force_words_ids` must") for words in ([], [3], [[]], [[-1]], [[1.5]], "ab")],
    ],
)
def test_beams_refuse_what_they_cannot_honour(options, message):
    with pytest.raises(ValueError, match=message):
        generate(beam_search, **({"num_beams": 4} | options))


@pytest.mark.parametrize("size", [-1, 257, 2.0, True, "auto"])
def test_a_bad_draft_size_is_refused(size):
    with pytest.raises(ValueError, match="`draft_size` must be an integer from 0 to 256"):
        Speculation(draft_size=size)


def test_a_key_value_cache_is_not_taken_for_a_draft_cache():
    with pytest.raises(TypeError, match="DraftCache, not DynamicCache"):
        Speculation(transformers.DynamicCache())


def test_a_direct_call_is_refused():
    with pytest.raises(RuntimeError, match="as `custom_generate`"):
        beam_search(causal(), prompts(5)["input_ids"], [], [], transformers.GenerationConfig())


@pytest.mark.parametrize("version", ["4.55.0", "5.16.2", "6.0.0"])
def test_an_unsupported_version_is_refused(monkeypatch, version):
    monkeypatch.setattr(_versions.transformers, "__version__", version)
    with pytest.raises(ImportError, match=f"does not support transformers {version}"):
        _versions.check_version()


@pytest.mark.parametrize(("method", "options"), [(Speculation(), {}), (beam_search, {"num_beams": 2})])
def test_an_interrupt_in_a_criterion_comes_through_and_does_no_harm(method, options):
    def interrupt(ids, _scores):
        if ids.shape[1] > 6:
            raise KeyboardInterrupt
        return ids[:, -1] < 0

    with pytest.raises(KeyboardInterrupt):
        generate(method, **options, stopping_criteria=[interrupt])
    assert generate(method, **options).tolist() == generate(None, **options).tolist()
