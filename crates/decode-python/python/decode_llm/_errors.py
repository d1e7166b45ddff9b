"""The exceptions that carry more than a message."""


class ContextOverflowError(ValueError):
    """A prompt has more `tokens` than the `context` holds. One that is far too long is not counted to its end."""

    __module__ = "decode_llm"

    def __init__(self, message: str, tokens: int, context: int) -> None:
        super().__init__(message, tokens, context)
        self.tokens = tokens
        self.context = context

    def __str__(self) -> str:
        return str(self.args[0])
