REQUEST = {"prompt": "The river runs", "max_new_tokens": 24, "eos_token_id": [], "temperature": 1.5, "seed": 3}
# Left alone, it runs until its time is up.
ENDLESS = REQUEST | {"max_new_tokens": 500, "num_return_sequences": 256, "draft": "none", "max_time": 120}


def tokens_of(answer):
    return [sequence["token_ids"] for sequence in answer["sequences"]]


def was_cancelled(answer):
    return answer["sequences"][-1]["finish_reason"] == "cancelled"
