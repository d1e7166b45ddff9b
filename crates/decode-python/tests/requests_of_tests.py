REQUEST = {"prompt": "The river runs", "max_new_tokens": 24, "eos_token_id": [], "temperature": 1.5, "seed": 3}
# Left alone, it runs until its time is up.
ENDLESS = REQUEST | {"max_new_tokens": 500, "num_return_sequences": 256, "draft": "none", "max_time": 120}

_UNIT = {"type": "object", "properties": {"unit": {"enum": ["C", "F"]}}, "required": ["unit"]}
# With `tiny_chat`, it makes the model think for a while and then call the tool once.
CALL = {
    "tools": [{"type": "function", "function": {"name": "f", "parameters": _UNIT | {"additionalProperties": False}}}],
    "tool_choice": "required",
    "parallel_tool_calls": False,
    "chat_template_kwargs": {"enable_thinking": True},
    "max_reasoning_tokens": 6,
    "max_new_tokens": 120,
}


def tokens_of(answer):
    return [sequence["token_ids"] for sequence in answer["sequences"]]


def was_cancelled(answer):
    return answer["sequences"][-1]["finish_reason"] == "cancelled"
