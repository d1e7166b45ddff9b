"""The keys of a request. `scripts/request_types.py` prints this file from the engine's table of them."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, SupportsFloat, SupportsIndex, TypedDict

from ._convert import Ids


class Request(TypedDict, total=False):
    """What to generate. `docs/requests.md` says more about each key, and None leaves one unset."""

    id: object
    """Anything. The answer repeats it."""
    category: object
    """Anything. The answer repeats it."""
    prompt: str | None
    """The text to answer or continue."""
    prompt_ids: SupportsIndex | Ids | None
    """The prompt as token ids."""
    messages: Sequence[object] | None
    """A chat, as a list of messages in OpenAI's form."""
    suffix: str | None
    """The text after a gap, which the model fills in. The prompt is the text before it."""
    chat: bool | None
    """Put the text in the chat template. By default that is done if the model has one."""
    system: str | None
    """A system turn before the prompt."""
    tools: Sequence[Mapping[Any, object]] | None
    """The tools that the chat template tells the model of."""
    chat_template_kwargs: Mapping[Any, object] | None
    """More names for the chat template, such as {"enable_thinking": false}."""
    continue_final_message: bool | None
    """Leave the last turn open, and continue it."""
    truncate: Literal["none", "oldest_turns"] | None
    """With oldest_turns, a chat that is too long loses whole turns after its system turn. The default is none."""
    split_special_tokens: bool | None
    """Keep a special token's name as text. The default is true in a chat, and false in a raw prompt."""
    token_healing: bool | None
    """Let the prompt's last token be replaced by one that begins with it."""
    scope: str | None
    """Share cached prefixes and drafts only with requests of this name."""
    tool_choice: Literal["auto", "none", "required"] | Mapping[Any, object] | None
    """Whether the model calls a tool: auto, none, required, or {"name": NAME} for that one."""
    parallel_tool_calls: bool | None
    """Allow more than one call in an answer. The default is true."""
    max_reasoning_tokens: SupportsIndex | None
    """Close the model's reasoning after this many tokens, so that its answer follows."""
    max_new_tokens: SupportsIndex | None
    """The most tokens to generate. The default is 512."""
    min_new_tokens: SupportsIndex | None
    """Ban end tokens until this many are generated."""
    eos_token_id: SupportsIndex | Ids | None
    """The end tokens, or an empty list for none. The default is the model's."""
    stop: str | Sequence[str] | None
    """End the text before the first of these strings."""
    max_time: SupportsFloat | None
    """Stop after this many seconds, with what there is so far."""
    generation_config: Literal["model"] | Mapping[Any, object] | None
    """Take defaults from this generation config, or from the model's own for "model"."""
    do_sample: bool | None
    """Sample even if no sampling stage is set, or sample within a beam search."""
    seed: SupportsIndex | None
    """Fix the random draws. The default is -1, which means any seed."""
    temperature: SupportsFloat | None
    """Divide the logits by this."""
    top_k: SupportsIndex | None
    """Keep this many of the likeliest tokens."""
    top_p: SupportsFloat | None
    """Keep the likeliest tokens that together reach this probability."""
    min_p: SupportsFloat | None
    """Keep tokens with at least this share of the likeliest one's probability."""
    typical_p: SupportsFloat | None
    """Keep the most typical tokens that together pass this probability."""
    top_h: SupportsFloat | None
    """Keep the likeliest tokens that hold this share of the entropy."""
    sampler_order: Literal["transformers", "llama.cpp"] | None
    """The library in whose order the stages run. The default is transformers."""
    chain: Sequence[object] | None
    """Any stages in any order, such as [{"type": "top_k", "k": 40}]."""
    repetition_penalty: SupportsFloat | None
    """Penalise every token that is already in the sequence."""
    presence_penalty: SupportsFloat | None
    """Subtract this from the logit of every token that was generated."""
    frequency_penalty: SupportsFloat | None
    """Subtract this once for each time that a token was generated."""
    logit_bias: Mapping[Any, object] | None
    """Add to the logits of these tokens, as in {"40": 5}."""
    no_repeat_ngram_size: SupportsIndex | None
    """Ban repeating any run of this many tokens."""
    bad_words_ids: Sequence[Ids] | None
    """Ban these runs of token ids, as a list of lists."""
    num_beams: SupportsIndex | None
    """Search with this many beams."""
    num_return_sequences: SupportsIndex | None
    """Return this many beams or samples. The default is 1."""
    length_penalty: SupportsFloat | None
    """Rank by the log-probability over the length to this power. The default is 1."""
    early_stopping: bool | Literal["never"] | None
    """When a search ends, as in transformers: true, false or never. The default is false."""
    num_beam_groups: SupportsIndex | None
    """Split the beams into groups that are pushed apart."""
    diversity_penalty: SupportsFloat | None
    """What a group pays for a token that an earlier group took."""
    force_words_ids: Sequence[Ids | Sequence[Ids]] | None
    """Require these runs of token ids. A nested list gives alternatives."""
    force_words: Sequence[str | Sequence[str]] | None
    """Require these phrases. A nested list gives alternatives."""
    json_schema: object
    """Generate JSON that fits this schema."""
    regex: str | None
    """Generate text that matches this regular expression."""
    lark: str | None
    """Generate text in this Lark grammar."""
    choices: Sequence[str] | None
    """Rank these texts."""
    grammar_after: str | None
    """Start the grammar only after this text, such as `</think>`."""
    lenient_schema: bool | None
    """Drop the keywords of the schema that cannot be enforced, and list them."""
    top_logprobs: SupportsIndex | None
    """List this many of the likeliest tokens beside each generated one."""
    logprobs_mode: Literal["raw", "processed"] | None
    """Report the model's own log-probabilities, or those that were drawn from. The default is raw."""
    prompt_logprobs: bool | None
    """Report the log-probability of each of the prompt's tokens."""
    skip_special_tokens: bool | None
    """Leave special tokens out of the text. The default is true."""
    draft: Literal["recycle", "ngram", "model", "head", "none"] | None
    """Where guesses come from: n-grams with the model's earlier predictions and its trained head, n-grams alone, the
    draft model alone, the head alone, or nowhere. The default is recycle, and none with beams."""
    prediction: str | None
    """A text that the answer will resemble. It feeds the drafts, and changes no token."""
    draft_size: SupportsIndex | Literal["adaptive"] | None
    """The guesses in a step, up to 256. The default is adaptive."""
    draft_branching: SupportsIndex | None
    """The most guesses below one token; 1 gives chains. By default there is no limit."""
    verify: Literal["match", "rejection"] | None
    """How guesses are checked. The default, match, gives the tokens of plain decoding, and rejection its
    distribution."""
