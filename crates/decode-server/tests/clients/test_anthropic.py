import anthropic
import pytest
from shapes import HELLO, NOISE, TOO_LONG, Weather

BASICS = {"model": "tiny", "max_tokens": 500}


@pytest.fixture(scope="module")
def client(connect):
    return connect(anthropic.Anthropic)


def test_models(client):
    assert [(model.id, model.max_input_tokens) for model in client.models.list()] == [("tiny", 2048)]


def test_a_message_streams_as_it_answers(client):
    chat = {"system": "Be brief.", "messages": HELLO}
    whole = client.messages.create(**BASICS, **chat, extra_body=NOISE)
    with client.messages.stream(**BASICS, **chat, extra_body=NOISE) as stream:
        text = "".join(stream.text_stream)
        usage = stream.get_final_message().usage
    assert (len(text), text, whole.stop_reason) == (12, whole.content[-1].text, "end_turn")
    count = client.messages.count_tokens(model="tiny", **chat).input_tokens
    assert (usage.input_tokens, usage.cache_read_input_tokens) == (1, count - 1)


def test_a_message_thinks_calls_a_tool_and_takes_its_result(client):
    settings = BASICS | {
        "tools": [{"name": "weather", "input_schema": Weather.model_json_schema()}],
        "thinking": {"type": "enabled", "budget_tokens": 8},
    }
    choice = {"type": "any", "disable_parallel_tool_use": True}
    with client.messages.stream(**settings, messages=HELLO, tool_choice=choice) as stream:
        first = stream.get_final_message()
    thinking, call = first.content
    assert thinking.thinking and first.stop_reason == "tool_use" and Weather(**call.input)
    assert client.messages.create(**settings, messages=HELLO, tool_choice=choice).content[1].input == call.input

    result = {"type": "tool_result", "tool_use_id": call.id, "content": "Rain"}
    messages = [*HELLO, {"role": "assistant", "content": first.content}, {"role": "user", "content": [result]}]
    second = client.messages.parse(**settings, messages=messages, tool_choice={"type": "none"}, output_format=Weather)
    assert isinstance(second.parsed_output, Weather)


def test_errors(client, connect):
    with pytest.raises(anthropic.BadRequestError, match=r"prompt is too long: 30\d\d tokens > 2048 maximum"):
        client.messages.create(**BASICS, messages=TOO_LONG)
    with pytest.raises(anthropic.AuthenticationError) as refusal:
        connect(anthropic.Anthropic, key="wrong").models.list()
    assert refusal.value.body["error"]["type"] == "authentication_error" and refusal.value.request_id
