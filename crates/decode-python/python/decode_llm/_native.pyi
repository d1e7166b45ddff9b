import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Literal, SupportsIndex, TypeAlias, final

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._answers import Answer, FinishReason
from ._convert import Array, Ids

_Int: TypeAlias = SupportsIndex
_Items: TypeAlias = Iterable[Ids] | Array
_Stages: TypeAlias = Sequence[Mapping[str, Any]]
_Path: TypeAlias = str | os.PathLike[str]

__all__ = [
    "BeamResult",
    "BeamSearch",
    "CallDelta",
    "Chain",
    "ClosedSet",
    "Delta",
    "Draft",
    "DraftCache",
    "DraftSizer",
    "Drafter",
    "Event",
    "Handle",
    "Receiver",
    "SglangTrie",
    "Simulator",
    "Verdict",
    "__version__",
    "check_request",
    "pack_drafts",
    "request_keys",
    "token_lists",
    "verify",
    "verify_picks",
]
__version__: str

@final
class Chain:
    """Sampler stages in order, such as `[{"type": "top_k", "k": 40}]`, and then a draw or, if `greedy`, the best."""

    def __new__(cls, stages: _Stages | None = None, *, seed: _Int | None = None, greedy: bool = False) -> Chain: ...
    def start(self, prompt: Ids) -> None:
        """Begins a sequence after `prompt`. The random draws carry on."""
    def reset(self) -> None:
        """Forgets the sequence, and goes back to the seed's first draw."""
    def sample(self, logits: ArrayLike, mask: ArrayLike | None = None) -> int:
        """Picks a token. The history changes only on `commit`.

        `mask` says which tokens may be picked: as booleans, or as int32 words with token t at bit t % 32 of t // 32.
        """
    def commit(self, token: _Int) -> None:
        """Adds a token to the sequence."""
    def distribution(
        self, logits: ArrayLike, mask: ArrayLike | None = None
    ) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """The tokens that `sample` can draw and their probabilities, likeliest first."""
    def __copy__(self) -> Chain: ...

@final
class ClosedSet:
    """The only token sequences that a beam search may generate, such as the ids of a catalogue's items.

    Build it once, from lists or from an `[items, tokens]` array, and pass it as `allowed`. Threads may share it.
    """

    def __new__(cls, items: _Items) -> ClosedSet: ...
    def without(self, indices: Iterable[_Int] | Array) -> ClosedSet:
        """The set less the items at `indices`, for one request. It shares this set's memory and keeps its indices.

        A sequence that several items have stays allowed until all of them are left out.
        """
    def index(self, tokens: Ids) -> int:
        """The index of the first item that has these tokens and is not left out."""
    def __len__(self) -> int: ...
    def __getitem__(self, index: _Int, /) -> list[int]: ...

@final
class BeamSearch:
    """Plain, diverse, constrained or sampled beam search for one request, with the rules of transformers.

    Each entry of `require` lists the alternatives of one phrase, as token ids. `allowed` holds the only sequences that
    may be generated. A `seed` turns on beam sampling. `stop` is given a candidate's generated tokens, and ends it by
    returning true.
    """

    def __new__(
        cls,
        width: _Int,
        *,
        vocab_size: _Int,
        max_new_tokens: _Int,
        prompt: Ids | None = None,
        end_tokens: Ids | None = None,
        results: _Int = 1,
        length_penalty: float = 1.0,
        early_stopping: bool | Literal["never"] | None = None,
        groups: _Int = 1,
        diversity_penalty: float = 0.0,
        temperature: float = 1.0,
        seed: _Int | None = None,
        require: Sequence[Sequence[Ids]] | None = None,
        allowed: ClosedSet | _Items | None = None,
        processors: _Stages | None = None,
        warpers: _Stages | None = None,
        stop: Callable[[list[int]], bool] | None = None,
    ) -> BeamSearch: ...
    def step(self, rows: ArrayLike) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Takes a row of logits for each live beam, one at first, and returns each next beam's parent row and token.

        The number of beams can change from step to step, and is 0 once the search has finished.
        """
    def step_top(
        self, ids: ArrayLike, logits: ArrayLike, log_sum_exp: ArrayLike | None = None
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Like `step`, from each row's `top_count` best tokens and its `required_tokens`, in any order.

        `ids` and `logits` are `[beams, k]`. An id that a row lists twice counts once. Without `log_sum_exp`, which is
        `[beams]`, the values are taken as they are: log-probabilities, which processors may have edited.
        """
    def cancel(self) -> None:
        """Ends the search. The live beams compete as they stand."""
    def results(self) -> list[BeamResult]:
        """The best finished sequences, best first."""
    @property
    def top_count(self) -> int:
        """How many of each row's best tokens `step_top` needs. With `allowed`, see `allowed_tokens`."""
    @property
    def required_tokens(self) -> NDArray[np.int64]:
        """The tokens of the required phrases and the end tokens, or none if no phrase is required."""
    @property
    def allowed_tokens(self) -> NDArray[np.int64] | None:
        """With `allowed`, the tokens that each live beam may take next, as `[beams, k]`. A short row repeats its last.

        They are all the `ids` that `step_top` needs.
        """
    @property
    def max_beams(self) -> int:
        """The most beams that a step can return."""
    @property
    def is_finished(self) -> bool:
        """Whether no live beam is left."""

@final
class BeamResult:
    """A finished sequence. `tokens` are the generated ones, with the end token if there was one."""

    @property
    def tokens(self) -> list[int]:
        """The generated tokens."""
    @property
    def logprobs(self) -> list[float]:
        """The model's log-probability of each token."""
    @property
    def score(self) -> float:
        """The sum of the processed log-probabilities, over the length to the power of `length_penalty`."""
    @property
    def finish_reason(self) -> str:
        """Why it ended, as in the engine's answers."""
    @property
    def constraint_unmet(self) -> bool:
        """Whether it was cut off before it had the required phrases, or a whole item of `allowed`."""
    @property
    def item_index(self) -> int | None:
        """Which item of `allowed` it is."""

@final
class Draft:
    """A tree of guesses. Node 0 is the context's last token, with parent -1, and a parent precedes its children.

    Without `parents` the tokens are a chain.
    """

    def __new__(cls, tokens: Ids, parents: Ids | None = None) -> Draft: ...
    def __len__(self) -> int: ...
    @property
    def tokens(self) -> NDArray[np.int64]:
        """Each node's token."""
    @property
    def parents(self) -> NDArray[np.int64]:
        """Each node's parent."""
    @property
    def depths(self) -> NDArray[np.int64]:
        """Each node's distance from the root, which is to be added to the root's position."""
    @property
    def scores(self) -> NDArray[np.float32]:
        """For each node, the chance that its whole path is accepted."""
    def child(self, node: _Int, token: _Int) -> int | None:
        """The node right below `node` that holds `token`."""
    def mask(self) -> NDArray[np.bool_]:
        """`mask[i, j]` is true when node `j` is node `i` or one of its ancestors."""

@final
class Verdict:
    """What one step of speculation made."""

    @property
    def tokens(self) -> list[int]:
        """The accepted guesses, then one token that has not been evaluated."""
    @property
    def accepted(self) -> list[int]:
        """The accepted nodes from the top down, without the root. Keep the root and these in the cache."""

def verify(draft: Draft, rows: ArrayLike, chain: Chain | None = None) -> Verdict:
    """Follows the path that `chain`, or else greedy decoding, picks from `rows`, the logits after each node."""

def verify_picks(draft: Draft, picks: Ids | Callable[[int], _Int]) -> Verdict:
    """Like `verify`, given the token after each node, or a function that is asked for it along the accepted path."""

@final
class DraftCache:
    """A bounded store of finished requests and of the model's predictions, which threads may share.

    With a `vocab_size`, the cache and its drafters refuse ids from it on. A pickle holds every scope, as a file does.
    """

    MAX_NODES: ClassVar[int]
    def __new__(
        cls, *, vocab_size: _Int | None = None, max_bytes: _Int | None = None, prediction_bytes: _Int | None = None
    ) -> DraftCache: ...
    @staticmethod
    def load(
        path: _Path,
        fingerprint: _Int,
        *,
        vocab_size: _Int | None = None,
        max_bytes: _Int | None = None,
        prediction_bytes: _Int | None = None,
    ) -> DraftCache:
        """Opens a file that was saved with the same `fingerprint`, a number that stands for the tokenizer."""
    def save(self, path: _Path, fingerprint: _Int) -> None:
        """Makes the file hold every scope of this cache, and nothing else."""
    def update(self, path: _Path, fingerprint: _Int) -> None:
        """Adds what is new to a file, and keeps what other processes added."""
    def scope(self, name: str) -> DraftCache:
        """A handle to a part of the cache that sees no other part's text or predictions."""
    def insert(self, tokens: Ids, prompt_len: _Int = 0) -> None:
        """Stores a sequence whose tokens after `prompt_len` a model wrote, such as a logged request."""
    def draft(
        self,
        context: Ids,
        nodes: _Int,
        *,
        depth: _Int | None = None,
        branching: _Int | None = None,
        min_score: float = 0.0,
    ) -> Draft:
        """Up to `nodes` guesses at what follows `context`, from the stored text alone."""
    def drafter(self, prompt: Ids) -> Drafter:
        """A drafter for one request, from the request's own text and the stored text."""
    def recycler(self, prompt: Ids) -> Drafter:
        """A drafter that also draws on the model's predictions, which it must be shown with `learn` or `observe`."""
    @property
    def sequences(self) -> int:
        """How many sequences this scope holds."""
    @property
    def tokens(self) -> int:
        """How many tokens this scope holds."""
    @property
    def bytes(self) -> int:
        """The memory that all scopes use."""

@final
class Drafter:
    """Drafts for one request. A step is `draft`, the model, `verify`, `learn` and then `extend`."""

    TOKENS_PER_ROW: ClassVar[int]
    def draft(
        self, nodes: _Int, *, depth: _Int | None = None, branching: _Int | None = None, min_score: float = 0.0
    ) -> Draft:
        """Up to `nodes` guesses, best first. A `branching` of 1 gives a chain."""
    def learn(self, draft: Draft, accepted: Ids, ids: ArrayLike, logits: ArrayLike) -> None:
        """Learns from the best `TOKENS_PER_ROW` tokens after each node, as `[nodes, k]`. Only a recycler can."""
    def observe(self, draft: Draft, accepted: Ids, rows: ArrayLike) -> None:
        """Like `learn`, from whole rows."""
    def extend(self, tokens: Ids) -> None:
        """Adds generated tokens to the request."""
    def finish(self) -> None:
        """Ends the request and stores its text in the cache."""

@final
class DraftSizer:
    """Learns what a node costs and how far the drafter can be trusted, and picks the size of each draft.

    It reads no clock, so ranks that tell it the same times get the same sizes.
    """

    def __new__(cls, *, max_size: _Int | None = None) -> DraftSizer: ...
    def draft(self, drafter: Drafter, *, depth: _Int | None = None, branching: _Int | None = None) -> Draft:
        """The part of the drafter's next draft that is worth evaluating."""
    def observe(self, seconds: float, tokens: Ids, draft_seconds: float = 0.0) -> None:
        """Learns that the last draft took `seconds` to evaluate, and made `tokens`. Leave out a step with a prompt.

        `draft_seconds` is the time that drafting and learning took.
        """
    def __copy__(self) -> DraftSizer:
        """A sizer for another running request. Copies share what they learn."""

@final
class Simulator:
    """Draws the tokens per step of speculation from each position's chance of acceptance, as Dynamo's mocker does."""

    def __new__(cls, nextn: _Int, rates: Sequence[float] | str | None = None, *, seed: _Int = 0) -> Simulator: ...
    def step(self, remaining: _Int | None = None) -> int:
        """Draws the number of tokens that a step makes, which is at most `remaining`."""
    def speedups(self, draft_cost: float, verify_cost: float) -> list[float]:
        """The speed-up at each draft length from 1, given a token's costs as fractions of a plain step."""
    def best_nextn(self, draft_cost: float, verify_cost: float) -> int:
        """The draft length with the largest of the `speedups`."""
    @property
    def rates(self) -> list[float]:
        """Each position's chance of acceptance."""
    @property
    def expected_tokens_per_step(self) -> float:
        """The mean of what `step` draws."""

@final
class Event:
    """What is new in a request. But for `deltas` and `answer`, its fields are those of the first sequence's `Delta`."""

    @property
    def text(self) -> str: ...
    @property
    def content(self) -> str: ...
    @property
    def reasoning_content(self) -> str: ...
    @property
    def tool_calls(self) -> list[CallDelta]: ...
    @property
    def tokens(self) -> list[int]: ...
    @property
    def logprobs(self) -> list[float]: ...
    @property
    def top_logprobs(self) -> list[list[tuple[int, float]]]: ...
    @property
    def deltas(self) -> list[Delta]:
        """A delta for each sequence that has moved on. Beams and `choices` give theirs with the last event."""
    @property
    def answer(self) -> Answer | None:
        """In the last event, what `Engine.generate` would return."""

@final
class Delta:
    """What is new in one sequence. All its deltas, joined, are that sequence of the answer."""

    @property
    def index(self) -> int:
        """The sequence's place in the answer."""
    @property
    def text(self) -> str:
        """The new text, as the model wrote it. It waits while a character or a possible stop string is unfinished."""
    @property
    def content(self) -> str:
        """In a chat, what is new in the message's content, which has no reasoning and no calls."""
    @property
    def reasoning_content(self) -> str:
        """In a chat, what is new in the message's reasoning."""
    @property
    def tool_calls(self) -> list[CallDelta]:
        """In a chat, what is new in the message's calls, in order."""
    @property
    def tokens(self) -> list[int]:
        """The new tokens."""
    @property
    def logprobs(self) -> list[float]:
        """The log-probability of each new token."""
    @property
    def top_logprobs(self) -> list[list[tuple[int, float]]]:
        """With the key `top_logprobs`, the likeliest tokens at each new place, best first."""
    @property
    def finish_reason(self) -> FinishReason | None:
        """Why the sequence has ended, in its last delta."""

@final
class CallDelta:
    """A piece of a tool call: its start, more of its arguments, or word that it is dropped."""

    @property
    def index(self) -> int:
        """The call's place among the message's calls."""
    @property
    def id(self) -> str | None:
        """In its first piece, what the tool's result must refer to it by."""
    @property
    def name(self) -> str | None:
        """In its first piece, the tool."""
    @property
    def arguments(self) -> str:
        """More of its arguments. The pieces, joined, are a JSON object."""
    @property
    def is_abandoned(self) -> bool:
        """Whether the call was cut off or broken, and is not in the message. The next call takes its index."""

@final
class Handle:
    """What `Engine` is built on. A request, and the defaults for it, are JSON objects."""

    def __new__(
        cls,
        model: _Path,
        revision: str | None,
        draft_model: _Path | None,
        head: bool,
        threads: _Int | None,
        context: _Int | None,
        quantize: str | None,
        cache_type: str | None,
        batch_size: _Int | None,
        draft_cache: DraftCache | None,
    ) -> Handle: ...
    def submit(self, request: str, defaults: str) -> Receiver: ...
    def render(self, request: str) -> str: ...
    def prompt_tokens(self, request: str) -> list[int]: ...
    def tokenize(self, text: str, add_special_tokens: bool) -> list[int]: ...
    def detokenize(self, tokens: Ids, skip_special_tokens: bool) -> str: ...
    def close(self) -> None: ...
    @property
    def fingerprint(self) -> int: ...
    @property
    def context(self) -> int: ...

@final
class Receiver:
    """What `Stream` is built on. Dropping it cancels the request."""

    def wait(self) -> Event | None:
        """The next event, or None after the last. An interrupt cancels the request."""
    def poll(self, wake: Callable[[], object]) -> tuple[bool, Event | None]:
        """True and what `wait` would give, if that needs no waiting. Otherwise another thread calls `wake` later."""
    def cancel(self) -> None:
        """Ends the request before the next step."""

def check_request(request: str, defaults: str) -> None:
    """Raises what is wrong with a request, as far as that needs no model."""

def request_keys() -> list[tuple[str, str, str]]:
    """The name, the annotation and the help of each key of a request."""

@final
class SglangTrie:
    def __new__(
        cls,
        branch_length: _Int,
        min_match_window_size: _Int,
        max_match_window_size: _Int,
        min_bfs_breadth: _Int,
        max_bfs_breadth: _Int,
        draft_token_num: _Int,
        match_type: str,
        capacity: _Int,
    ) -> SglangTrie: ...
    def batch_put(self, batch_tokens: Sequence[Ids]) -> None: ...
    def synchronize(self) -> None: ...
    def reset(self) -> None: ...
    def batch_get(self, batch_tokens: Sequence[Ids]) -> tuple[NDArray[np.int64], NDArray[np.int64]]: ...

def pack_drafts(
    drafts: Sequence[Draft], slots: _Int, as_chains: bool
) -> tuple[NDArray[np.int64], NDArray[np.int64]]: ...
def token_lists(name: str, sequences: Sequence[Ids]) -> list[list[int]]: ...
