"""Random models that are small enough to repeat themselves, so that many guesses are right and many are wrong."""

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

VOCAB = 24
PAD, END = 0, 1

_COMMON = {"vocab_size": VOCAB, "pad_token_id": PAD, "bos_token_id": 2, "eos_token_id": END}
_CAUSAL = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    # With the usual 0.02, attention hardly affects the next token, and a wrong mask would go unnoticed.
    "initializer_range": 0.2,
    "tie_word_embeddings": False,
}


def causal(family="llama", attention=None, **settings):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **(_COMMON | _CAUSAL | settings))
    return transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention).eval()


def encoder_decoder():
    torch.manual_seed(0)
    sizes = {"d_model": 32, "encoder_ffn_dim": 64, "decoder_ffn_dim": 64, "encoder_layers": 1, "decoder_layers": 2}
    config = transformers.BartConfig(**_COMMON, **sizes, init_std=0.3, forced_eos_token_id=None)
    return transformers.BartForConditionalGeneration(config).eval()


def whisper():
    torch.manual_seed(0)
    sizes = {"d_model": 32, "num_mel_bins": 8, "max_source_positions": 20, "max_target_positions": 32}
    for part in ("encoder", "decoder"):
        sizes |= {f"{part}_layers": 1, f"{part}_attention_heads": 2, f"{part}_ffn_dim": 32}
    tokens = _COMMON | {"decoder_start_token_id": 2, "begin_suppress_tokens": None}
    model = transformers.WhisperForConditionalGeneration(transformers.WhisperConfig(**tokens, **sizes, init_std=0.3))
    model.generation_config.alignment_heads = [[0, 1]]
    return model.eval()


def prompts(*lengths, seed=0):
    """A batch that is padded on the left."""
    ids = torch.randint(3, VOCAB, (len(lengths), max(lengths)), generator=torch.Generator().manual_seed(seed))
    mask = torch.arange(max(lengths)) >= max(lengths) - torch.tensor(lengths)[:, None]
    return {"input_ids": ids * mask, "attention_mask": mask.long()}


class EndsWith(transformers.StoppingCriteria):
    def __init__(self, *tokens):
        self.tokens = torch.tensor(tokens)

    def __call__(self, input_ids, scores):
        return torch.isin(input_ids[:, -1], self.tokens)


def in_a_cycle(batch, ids):
    """A `prefix_allowed_tokens_fn` that depends on both its arguments."""
    return [token for token in range(1, VOCAB) if (token + batch + int(ids[-1])) % 3]
