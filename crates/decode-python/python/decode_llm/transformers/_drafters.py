"""The drafters of one batch."""

from collections.abc import Sequence

from torch import Tensor

from .. import Draft, DraftCache, Drafter, DraftSizer
from ._sequences import Sequences

_NEVER_GUESSED = 2**31


class Drafters:
    """One drafter for each row. The first unfinished row leads: its draft's size is the limit for the others."""

    def __init__(self, cache: DraftCache, prompts: Sequence[Sequence[int]], size: int | DraftSizer) -> None:
        self._drafters = [cache.recycler(prompt) for prompt in prompts]
        self._size = size
        self._roots: list[int] = []
        self._live = list(range(len(prompts)))
        self._is_sized = False

    def draft(self, sequences: Sequences, room: int, branching: int | None) -> list[Draft]:
        """A draft for each row, of at most `room` guesses."""
        depth = min(room, sequences.remaining - 1)
        self._is_sized = False
        if depth <= 0:
            return [Draft([root]) for root in self._roots]

        drafts = {}
        if isinstance(self._size, DraftSizer):
            leader = self._live[0]
            draft = self._size.draft(self._drafters[leader], depth=depth, branching=branching)
            guesses = min(len(draft) - 1, room)
            self._is_sized = guesses == len(draft) - 1
            if self._is_sized:
                drafts[leader] = draft
        else:
            guesses = min(self._size, room)
        for row in self._live:
            if row not in drafts:
                drafts[row] = self._drafters[row].draft(guesses, depth=depth, branching=branching)

        # A finished row is certain to go on with padding, so it holds no other back.
        deepest = max(int(draft.depths.max()) for draft in drafts.values())
        padding = [] if sequences.pad_token is None else [sequences.pad_token] * deepest
        return [drafts[row] if row in drafts else Draft([root, *padding]) for row, root in enumerate(self._roots)]

    def learn(self, drafts: Sequence[Draft], paths: Sequence[Sequence[int]], ids: Tensor, logits: Tensor) -> None:
        """Shows the drafters the best tokens after each node, as `[rows, nodes, k]`."""
        for row in self._live:
            size = len(drafts[row])
            self._drafters[row].learn(drafts[row], paths[row][1:], ids[row, :size].numpy(), logits[row, :size].numpy())

    def observe(self, seconds: float, columns: Sequence[Sequence[int]], missed: Sequence[int]) -> None:
        """Tells the sizer how the step went. `missed` are the rows whose guesses lacked their last token."""
        if not (self._is_sized and isinstance(self._size, DraftSizer)):
            return
        leader = self._live[0]
        tokens = [column[leader] for column in columns]
        if any(row != leader for row in missed):
            # A right guess gains nothing when another row's is wrong, so it counts as a token that nobody guesses.
            tokens[-1] = _NEVER_GUESSED
        self._size.observe(seconds, tokens)

    def extend(self, sequences: Sequences, columns: Sequence[Sequence[int]]) -> None:
        """Adds the new tokens, given as one list of all rows for each place, and stores the rows that are done."""
        self._roots = list(columns[-1])
        for row in list(self._live):
            self._drafters[row].extend([column[row] for column in columns])
            if sequences.finished[row] and (sequences.pad_token is not None or sequences.are_finished):
                self._drafters[row].finish()
                self._live.remove(row)


def best_tokens(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Reduces each row on its device to the tokens and logits that a drafter learns from."""
    values, ids = logits.topk(min(Drafter.TOKENS_PER_ROW, logits.shape[-1]))
    return ids.cpu(), values.float().cpu()
