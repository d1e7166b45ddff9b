import json

import pytest
from decode_llm import Engine
from requests_of_tests import CALL


@pytest.fixture(scope="module")
def engine(tiny_chat):
    with Engine(tiny_chat, threads=1) as engine:
        yield engine


def test_a_chat_is_rendered_by_the_models_template(engine):
    assert engine.render(prompt="Hi", system="Be brief") == "system: Be brief\nuser: Hi\nassistant: "


def test_pydantic_models_stand_for_schemas_and_messages(engine):
    pydantic = pytest.importorskip("pydantic")

    class Verdict(pydantic.BaseModel, extra="forbid"):
        is_salty: bool

    class Message(pydantic.BaseModel):
        """With the fields of OpenAI's `ParsedChatCompletionMessage`."""

        role: str = "assistant"
        content: str
        refusal: str | None = None
        annotations: tuple = ()
        tool_calls: list | None = None
        parsed: Verdict | None = None

    [sequence] = engine.generate(prompt="The sea", json_schema=Verdict)["sequences"]
    assert Verdict.model_validate_json(sequence["text"]).is_salty in (True, False)
    question = {"role": "user", "content": "Hi"}
    rendered = engine.render(messages=[question, Message(content="Yes?", parsed={"is_salty": True}), question])
    assert rendered == "user: Hi\nassistant: Yes?\nuser: Hi\nassistant: "
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    parsed_call = call | {"index": 0, "function": call["function"] | {"parsed_arguments": {}}}
    with_calls = [Message(content="", tool_calls=[each]) for each in (call, parsed_call)]
    assert len({engine.render(messages=[question, message, question]) for message in with_calls}) == 1


def test_events_add_up_to_a_message_that_can_be_sent_back(engine):
    question = {"role": "user", "content": "Hi"}
    events = list(engine.stream(messages=[question], **CALL))
    message = events[-1].answer["sequences"][0]["message"]
    assert "".join(event.reasoning_content for event in events) == message["reasoning_content"] != ""
    assert "".join(event.content for event in events) == (message["content"] or "")

    [call], (first, *rest) = message["tool_calls"], [piece for event in events for piece in event.tool_calls]
    assert (first.index, first.id, first.name) == (0, call["id"], "f")
    assert "".join(piece.arguments for piece in rest) == call["function"]["arguments"]
    assert json.loads(call["function"]["arguments"])["unit"] in ("C", "F")
    result = {"role": "tool", "tool_call_id": call["id"], "content": "17"}
    assert "</tool_call>\ntool: 17" in engine.render(messages=[question, message, result], tools=CALL["tools"])


def test_a_call_that_is_cut_off_is_taken_back(engine):
    events = list(engine.stream(prompt="Hi", **CALL | {"max_new_tokens": 40}))
    assert "tool_calls" not in events[-1].answer["sequences"][0]["message"]
    assert events[-1].tool_calls[-1].is_abandoned


def test_plain_text_is_content(engine):
    events = list(engine.stream(prompt="Hi", regex="[a-z]{12}"))
    assert "".join(event.content for event in events) == events[-1].answer["sequences"][0]["text"]
