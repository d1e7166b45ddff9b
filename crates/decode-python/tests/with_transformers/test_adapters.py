import pytest
from decode_llm import ClosedSet
from decode_llm.transformers import beam_search
from oracle import ENDLESS, check
from tiny_models import END, causal, encoder_decoder, prompts, torch

peft = pytest.importorskip("peft")


def lora(**settings):
    return peft.LoraConfig(r=4, lora_alpha=8, target_modules=["q_proj", "v_proj"], init_lora_weights=False, **settings)


def test_lora_gets_trees():
    report = check(peft.get_peft_model(causal(), lora(task_type="CAUSAL_LM")).eval(), prompts(4, 9), **ENDLESS)
    assert report.mode == "tree" and report.steps < 30


def test_activated_lora_gets_no_guesses():
    inputs = prompts(9)
    config = lora(task_type="CAUSAL_LM", alora_invocation_tokens=inputs["input_ids"][0, -2:].tolist())
    report = check(peft.get_peft_model(causal(), config).eval(), inputs, **ENDLESS)
    assert report.mode == "plain" and "activated LoRA" in report.reason


@pytest.mark.filterwarnings("ignore:Position ids are not supported")
@pytest.mark.parametrize("kind", ["PromptTuningConfig", "PrefixTuningConfig"])
def test_learned_prompts_give_the_tokens_of_generate(kind):
    model = peft.get_peft_model(causal(), getattr(peft, kind)(task_type="CAUSAL_LM", num_virtual_tokens=3)).eval()
    check(model, prompts(4, 9), **ENDLESS)
    options = {"num_beams": 3, "max_new_tokens": 8, **prompts(4, 9)}
    assert model.generate(**options, custom_generate=beam_search).tolist() == model.generate(**options).tolist()


@pytest.fixture(params=[(causal, "CAUSAL_LM"), (encoder_decoder, "SEQ_2_SEQ_LM")])
def two_adapters(request):
    build, task = request.param
    model = peft.get_peft_model(build(), lora(task_type=task), adapter_name="first")
    model.add_adapter("second", lora(task_type=task))
    return model.eval()


def test_beams_keep_their_prompts_adapter(two_adapters):
    options = {"num_beams": 3, "num_return_sequences": 2, "max_new_tokens": 10, "early_stopping": True}
    options |= {"eos_token_id": [END, 5, 9], "adapter_names": ["second", "__base__", "first"], **prompts(3, 8, 6)}
    actual = two_adapters.generate(**options, custom_generate=beam_search)
    assert actual.tolist() == two_adapters.generate(**options).tolist()


def test_adapters_combine_with_a_closed_set(two_adapters):
    items = ClosedSet(torch.cartesian_prod(torch.arange(3, 9), torch.arange(3, 20)))
    options = {"num_beams": 3, "num_return_sequences": 3, "max_new_tokens": 2, "allowed": items}
    options |= {"custom_generate": beam_search}
    both = two_adapters.generate(**prompts(6, 6), adapter_names=["second", "first"], **options)
    for row, name in enumerate(["second", "first"]):
        inputs = {key: value[row : row + 1] for key, value in prompts(6, 6).items()}
        alone = two_adapters.generate(**inputs, adapter_names=[name], **options)
        assert both[3 * row :][:3].tolist() == alone.tolist()
