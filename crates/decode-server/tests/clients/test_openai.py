import openai
import pytest
from shapes import HELLO, NOISE, TOO_LONG, Weather


@pytest.fixture(scope="module")
def client(connect):
    return connect(openai.OpenAI, "/v1")


def test_models(client):
    assert [model.id for model in client.models.list()] == [client.models.retrieve("tiny").id]


def test_a_chat_streams_as_it_answers(client):
    settings = {"model": "tiny", "messages": HELLO, "n": 2, "logprobs": True, "top_logprobs": 2, "extra_body": NOISE}
    whole = client.chat.completions.create(**settings)
    with client.chat.completions.stream(**settings, stream_options={"include_usage": True}) as stream:
        streamed = stream.get_final_completion()
    for one, other in zip(whole.choices, streamed.choices, strict=True):
        assert one.message.content == other.message.content == "".join(place.token for place in one.logprobs.content)
        assert one.logprobs == other.logprobs and len(one.message.content) == 12
    assert streamed.usage.prompt_tokens_details.cached_tokens == whole.usage.prompt_tokens - 1


def test_a_chat_calls_a_tool_and_takes_its_result(client):
    settings = {"model": "tiny", "tools": [openai.pydantic_function_tool(Weather)], "parallel_tool_calls": False}
    named = {"type": "function", "function": {"name": "Weather"}}
    with client.chat.completions.stream(**settings, messages=HELLO, tool_choice=named, reasoning_effort="none") as stream:
        [choice] = stream.get_final_completion().choices
    [call] = choice.message.tool_calls
    assert choice.finish_reason == "tool_calls" and isinstance(call.function.parsed_arguments, Weather)

    messages = [*HELLO, choice.message, {"role": "tool", "tool_call_id": call.id, "content": "Rain"}]
    answer = client.chat.completions.parse(
        **settings, messages=messages, tool_choice="none", response_format=Weather, reasoning_effort="none"
    )
    assert isinstance(answer.choices[0].message.parsed, Weather)


def test_a_chat_reasons_before_its_answer(client):
    answer = client.chat.completions.parse(
        model="tiny", messages=HELLO, response_format=Weather, reasoning_effort="high", extra_body={"max_reasoning_tokens": 8}
    )
    assert answer.choices[0].message.reasoning_content and isinstance(answer.choices[0].message.parsed, Weather)
    assert answer.usage.completion_tokens_details.reasoning_tokens > 0


def test_a_completion_streams_as_it_answers(client):
    settings = {"model": "tiny", "prompt": "the river", "logprobs": 1, "extra_body": NOISE}
    [choice] = client.completions.create(**settings).choices
    assert "".join(choice.logprobs.tokens).startswith(choice.text) and len(choice.text) == 12
    # The package's type has no room for the nulls that OpenAI's own server sends here.
    lenient = openai.OpenAI(base_url=client.base_url, api_key=client.api_key)
    assert "".join(chunk.choices[0].text for chunk in lenient.completions.create(**settings, stream=True)) == choice.text
    [echoed] = lenient.completions.create(**settings, echo=True).choices
    assert echoed.text == "the river" + choice.text and echoed.logprobs.token_logprobs[0] is None


def test_a_response_reasons_calls_a_tool_and_takes_its_result(client):
    settings = {
        "model": "tiny",
        "instructions": "Be brief.",
        "tools": [openai.pydantic_function_tool(Weather)],
        "parallel_tool_calls": False,
        "reasoning": {"effort": "high"},
        "extra_body": {"max_reasoning_tokens": 8},
    }
    with client.responses.stream(**settings, input=HELLO, tool_choice={"type": "function", "name": "Weather"}) as stream:
        first = stream.get_final_response()
    reasoning, call = first.output
    assert reasoning.content[0].text and isinstance(call.parsed_arguments, Weather)

    items = [*HELLO, *first.output, {"type": "function_call_output", "call_id": call.call_id, "output": "Rain"}]
    second = client.responses.parse(**settings, input=items, tool_choice="none", text_format=Weather)
    assert isinstance(second.output_parsed, Weather)
    assert second.usage.input_tokens_details.cached_tokens >= first.usage.input_tokens - 2


def test_a_response_streams_its_text(client):
    with client.responses.stream(model="tiny", input="Hello", extra_body=NOISE) as stream:
        text = "".join(event.delta for event in stream if event.type == "response.output_text.delta")
        assert len(text) == 12 and text == stream.get_final_response().output_text


def test_errors(client, connect):
    with pytest.raises(openai.BadRequestError) as overflow:
        client.chat.completions.create(model="tiny", messages=TOO_LONG, stream=True)
    assert (overflow.value.code, overflow.value.param) == ("context_length_exceeded", "messages")
    assert overflow.value.request_id
    with pytest.raises(openai.AuthenticationError):
        connect(openai.OpenAI, "/v1", "wrong").models.list()
