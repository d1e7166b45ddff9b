"""For SGLang: `NgramCache` stands in for the class of 0.5.9, and the plugin puts `NgramCorpus` into SGLang 1.0."""

from decode_llm.sglang.ngram_cache import NgramCache
from decode_llm.sglang.ngram_corpus import NgramCorpus

__all__ = ["NgramCache", "NgramCorpus"]
