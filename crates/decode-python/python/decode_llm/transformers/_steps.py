"""The steps of one speculating request."""

import time
from collections.abc import Sequence

import torch
from torch import Tensor

from .. import Draft
from ._drafters import Drafters, best_tokens
from ._rollback import Rollback
from ._runner import Runner
from ._sequences import Sequences
from ._support import Room, Support, find_support
from ._trees import with_guesses

_NO_PAST_STATES = Support("plain", "it does not record the recurrent states that a rollback needs")
# Only a call with guesses shows this of a class, so it is found out once.
_CLASSES_WITHOUT_PAST_STATES: set[type] = set()


class Steps:
    """Adds tokens to `sequences`, whose prompts have been evaluated, and whose rows have `row_width` logits."""

    def __init__(
        self, runner: Runner, sequences: Sequences, drafters: Drafters, row_width: int, largest_prompt_id: int
    ) -> None:
        self.calls = 0
        self.support = find_support(runner, runner.next_inputs(sequences.ids))
        if type(runner.model) in _CLASSES_WITHOUT_PAST_STATES:
            self.support = _NO_PAST_STATES
        embedded_ids = row_width
        if self.support.mode != "plain":
            embedded_ids = runner.embedded_ids
            runner.stop_compiling()
        self._runner = runner
        self._sequences = sequences
        self._drafters = drafters
        self._room = Room(runner)
        # A guess can be confirmed only if the model both writes it and reads it.
        self._usable_ids = min(row_width, embedded_ids)
        self._known_ids = max(row_width, embedded_ids, largest_prompt_id + 1)

    def step(self, most_guesses: int) -> None:
        """Evaluates a draft for each row, takes the tokens that they confirm, and learns from every node."""
        runner, mode = self._runner, self.support.mode
        drafts = self._drafts(most_guesses)
        size = max(map(len, drafts))
        started = time.perf_counter()
        inputs = runner.next_inputs(self._sequences.ids)
        if size > 1:
            inputs = with_guesses(runner, inputs, drafts, mode, self._usable_ids)
        with Rollback(runner.cache, size) as rollback:
            outputs = runner.forward(inputs)
            self.calls += 1
            if not rollback.has_every_state():
                _CLASSES_WITHOUT_PAST_STATES.add(type(runner.model))
                self.support = _NO_PAST_STATES
                return
            logits = outputs.logits[:, -size:]
            # This waits for the device, so it comes before the clock is read.
            best_ids, best_logits = best_tokens(logits)
            seconds = time.perf_counter() - started
            rollback.paths = paths = [[0] for _ in drafts]
            columns, missed = self._walk(drafts, logits, paths)
        runner.advance(outputs, len(columns))
        self._drafters.learn(drafts, paths, best_ids, best_logits)
        self._drafters.observe(seconds, columns, missed if size > 1 else [])
        self._drafters.extend(self._sequences, columns)

    def _drafts(self, most_guesses: int) -> list[Draft]:
        mode = self.support.mode
        room = 0 if mode == "plain" else self._room.guesses(int(self._runner.cache.get_seq_length()) + 1, most_guesses)
        drafts = self._drafters.draft(self._sequences, room, branching=1 if mode == "chain" else None)
        for draft, is_finished in zip(drafts, self._sequences.finished):
            if not is_finished and (token := draft.tokens.max()) >= self._known_ids:
                raise ValueError(
                    f"the draft cache holds token {token}, but the model has only {self._known_ids} tokens; "
                    "give each tokenizer a cache of its own"
                )
        return drafts

    def _walk(
        self, drafts: Sequence[Draft], logits: Tensor, paths: Sequence[list[int]]
    ) -> tuple[list[list[int]], list[int]]:
        """Goes down all the drafts together for as long as each has the token that is picked.

        `paths` grow in place, so that they are right if the caller's code raises on the way. Returns the tokens of all
        rows for each place, and the rows that had no such guess.
        """
        columns = []
        while True:
            tokens = self._sequences.append(torch.stack([logits[row, path[-1]] for row, path in enumerate(paths)]))
            columns.append(tokens)
            children = [
                draft.child(path[-1], token) if token < self._usable_ids else None
                for draft, path, token in zip(drafts, paths, tokens)
            ]
            found = [child for child in children if child is not None]
            if len(found) < len(children) or self._sequences.are_finished:
                return columns, [row for row, child in enumerate(children) if child is None]
            for path, child in zip(paths, found):
                path.append(child)
