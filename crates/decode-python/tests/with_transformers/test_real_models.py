from decode_llm.transformers import Speculation, beam_search
from tiny_models import torch, transformers


def load(name, kind):
    return transformers.AutoTokenizer.from_pretrained(name), kind.from_pretrained(name, dtype=torch.float32)


def check_speculation(model, inputs, **options):
    speculation = Speculation(draft_size=7)
    actual = model.generate(**inputs, **options, custom_generate=speculation)
    assert actual.tolist() == model.generate(**inputs, **options).tolist()
    report = speculation.last_report
    assert report.mode == "tree" and report.steps < report.tokens


def test_speculation_on_smollm2():
    tokenizer, model = load("HuggingFaceTB/SmolLM2-135M-Instruct", transformers.AutoModelForCausalLM)
    chat = [{"role": "user", "content": "Fix the spelling: The quick brown fox jumsp over the lazy dog, and runs hom."}]
    inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt", return_dict=True)
    check_speculation(model, inputs, max_new_tokens=32)


def test_speculation_on_distilgpt2():
    tokenizer, model = load("distilbert/distilgpt2", transformers.AutoModelForCausalLM)
    tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "left"
    texts = ["The sea is salty because", "One, two, three. One, two, three. One,"]
    check_speculation(model, tokenizer(texts, return_tensors="pt", padding=True), max_new_tokens=32)
    stop = transformers.StopStringCriteria(tokenizer, ["two, three. One"])
    check_speculation(model, tokenizer(texts[1], return_tensors="pt"), max_new_tokens=32, stopping_criteria=[stop])


def test_beams_on_t5():
    tokenizer, model = load("google-t5/t5-small", transformers.AutoModelForSeq2SeqLM)
    texts = ["translate English to German: How old are you?", "translate English to French: The house is wonderful."]
    options = {"num_beams": 4, "num_return_sequences": 2, "max_new_tokens": 16, "return_dict_in_generate": True}
    options |= {"output_scores": True, **tokenizer(texts, return_tensors="pt", padding=True)}
    expected, actual = model.generate(**options), model.generate(**options, custom_generate=beam_search)
    assert actual.sequences.tolist() == expected.sequences.tolist()
    torch.testing.assert_close(actual.sequences_scores, expected.sequences_scores, atol=1e-4, rtol=0)
    assert tokenizer.decode(actual.sequences[0], skip_special_tokens=True) == "Wie alt sind Sie?"

    words = tokenizer(["bist"], add_special_tokens=False).input_ids
    inputs = tokenizer(texts[0], return_tensors="pt")
    forced = model.generate(
        **inputs, num_beams=4, max_new_tokens=16, force_words_ids=words, custom_generate=beam_search
    )
    assert tokenizer.decode(forced[0], skip_special_tokens=True) == "Wie alt bist du?"
