"""Records what transformers makes of chat templates and of tokenizer files, for `tests/text/transformers.rs`.

Run it with no argument to rewrite `chats.json` and `tokenizers.json`. Give it a folder of `.jinja` files to record
those in place of `templates/`.
"""

import copy
import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import transformers
from transformers import AutoTokenizer

Json = dict[str, Any]

HERE = Path(__file__).resolve().parent
TINY = HERE.parents[4] / "xtask/tests/data/tiny"
NAMED_TOKENS = {"bos_token": "<|bos|>", "eos_token": "<|eos|>"}

FORECAST = {
    "type": "function",
    "function": {
        "name": "forecast",
        "description": " The weather <soon> & 'later', in °C. ",
        "parameters": {
            "type": "object",
            "properties": {
                "place": {"type": "string", "description": 'A town, such as "Zürich"'},
                "days": {"type": "array", "description": "From today", "items": {"type": "integer"}, "default": [0]},
                "unit": {"type": ["string", "null"], "description": "Scale", "enum": ["c", "f"], "default": None},
                "error": {"type": "number", "description": "Allowed", "minimum": 1e-05, "nullable": True},
            },
            "required": ["place", "days"],
        },
    },
}
CLOCK = {
    "type": "function",
    "function": {"name": "clock", "description": "The time", "parameters": {"type": "object", "properties": {}}},
}
ARGUMENTS = {"place": "Zürich's \"Alt\"\n", "days": [0, 1], "items": {"z": True, "a": None}, "error": 2.0}
CALLS = [
    {"id": "call00001", "type": "function", "function": {"name": "forecast", "arguments": ARGUMENTS}},
    {"id": "call00002", "type": "function", "function": {"name": "clock", "arguments": {}}},
]
SYSTEM = {"role": "system", "content": "Be brief."}
QUESTION = {"role": "user", "content": " Rain? 雨 {{ 1 + 1 }} "}
ANSWER = {"role": "assistant", "content": "<think>\nHm.\n</think>\n\nNo."}
FOLLOW_UP = {"role": "user", "name": "ada", "content": "Sure?"}
RESULTS = [
    {"role": "tool", "tool_call_id": "call00001", "name": "forecast", "content": '{"rain": false}'},
    {"role": "tool", "tool_call_id": "call00002", "name": "clock", "content": "noon"},
]
CHATS: dict[str, Json] = {
    "question": {"messages": [QUESTION]},
    "turns": {"messages": [SYSTEM, QUESTION, ANSWER, FOLLOW_UP]},
    "out of turn": {"messages": [QUESTION, FOLLOW_UP]},
    "thinking": {"messages": [QUESTION], "kwargs": {"enable_thinking": True}},
    "no thinking": {"messages": [SYSTEM, QUESTION], "kwargs": {"enable_thinking": False}},
    "no tools": {"messages": [QUESTION], "tools": []},
    "tools": {"messages": [SYSTEM, QUESTION], "tools": [FORECAST, CLOCK]},
    "one call": {
        "messages": [
            QUESTION,
            {"role": "assistant", "content": "", "reasoning": "Look it up.", "tool_calls": CALLS[:1]},
            RESULTS[0],
        ],
        "tools": [CLOCK],
    },
    "two calls": {
        "messages": [QUESTION, {"role": "assistant", "content": None, "tool_calls": CALLS}, *RESULTS, ANSWER, FOLLOW_UP],
        "tools": [CLOCK],
    },
    "continued": {"messages": [QUESTION, {"role": "assistant", "content": "It will "}], "continue": True},
}

# Each is rendered with the chat "one call".
EXPRESSIONS = [
    "{{ none is iterable }} {{ nothing is iterable }} {{ 1 is iterable }} {{ 'a' is iterable }}",
    "{{ none is sequence }} {{ nothing is sequence }} {{ 'a' is sequence }} {{ tools[0] is sequence }}",
    "{{ true is number }} {{ true is integer }} {{ 1.0 is integer }} {{ none is mapping }} {{ nothing is none }}",
    "{{ nothing | length }} {{ nothing | list }} {{ nothing | items | list }} [{{ nothing | first }}{{ [] | last }}]",
    "{{ nothing | join(',') }}|{{ nothing | trim }}|{{ nothing | string }}|{{ nothing ~ none }}|{{ none | trim }}",
    "{{ none | length }}",
    "{{ nothing.field }}",
    "{{ nothing | tojson }}",
    "{{ none | default('a') }} {{ '' | default('b', boolean=true) }} {{ nothing | default(none) }} [{{ nothing | d }}]",
    "{{ documents }} {{ messages[1].tool_calls[0] }} {{ 'a' ~ messages[1].tool_calls[0].function.arguments }}",
    "{{ [1e-5, 1e16, 0.0001, 1.5e300, 100.0, 1 / 3] }} {{ [1e-5, 1e16, 0.0001, 100.0] | tojson }}",
    "{{ ['a\\'b', 'a\"b', '\\'\"', '\\\\\\t\\u00a0\\u200b\\u0001e\\u0301é🦀'] }}",
    "{{ 'é🦀<&\\u007f\\u0001' | tojson }} {{ 'é🦀\\u007f' | tojson(ensure_ascii=true) }} {{ {1: 2, none: 3} | tojson }}",
    "{{ {'b': [], 'a': {'c': [1, {}]}} | tojson(indent=2, sort_keys=true) }} {{ [1, [2]] | tojson(indent=0) }}",
    "{{ [1, 2] | tojson(indent='\\t') }} {{ [1, 2] | tojson(indent=none) }} {{ ([1] + [2]) | tojson }}",
    "{{ messages[1].tool_calls[0].function.arguments.items() | map('first') | join(', ') }}",
    "{{ messages | join('/', attribute='role') }} {{ [none, true, [1, 'a']] | join }}",
    "{{ 'é雨ab雨'.find('雨') }} {{ 'é雨ab雨'.rfind('雨') }} {{ 'é雨ab雨'.find('雨', 2) }} {{ 'éa'.index('a') }}",
    "{{ ' a  b c '.split() }} {{ ' a  b c '.split(none, 1) }} {{ ' a  b c '.rsplit(maxsplit=1) }}",
    "{{ 'a,b,c'.split(',', 1) }} {{ 'a,b,c'.rsplit(',', 1) }} {{ ''.split(',') }} {{ 'a=b=c'.rpartition('=')[0] }}",
    "{{ 'abab'.removeprefix('ab') }} {{ 'ab'.count('') }} {{ ''.isdigit() }} {{ 'a b'.islower() }}",
    "[{{ '\\u001f a \\n' | trim }}] {{ 'xax' | trim('x') }} {{ 'aaa' | replace('a', 'b', 2) }} {{ 1 | replace(1, 2) }}",
    "{{ 'a\\n\\nb\\n' | indent }}|{{ 'a\\n\\nb' | indent('> ', true, true) }}",
    "{{ 'x' | int }} {{ '4.7' | int }} {{ none | int(3) }} {{ true | int }} {{ 'x' | float }} {{ '2' | float }}",
    "{{ '<a href=\"/\\'\">&' | e }} {{ 'one two-three' | wordcount }}",
    "{% set a = 1 %}{% generation %}{% set a = 2 %}{% endgeneration %}{{ a }}",
    "a\r\n  {% if true %}\r  b {# c #}\n  {%+ endif %}\nd\n",
    "{{ messages[1].reasoning_content }} {{ messages[1].thinking }}",
    "{{ 'wxyz'[2:0:-1] }} {{ messages[3:][::-1] }} {{ messages[:1][1:][::-1] }} {{ [1, 2, 3][::-2][0] }} {{ 'é雨'[-9:9] }}",
    "{{ 'r' ~ ['a'] }} {{ 'r' ~ [messages[0].role, 1e-7] }} {{ messages[0].role ~ 1e22 }} {{ none ~ true }}",
    "{{ (1, 'a') }} {{ (1,) }} {{ () }} {{ {'a': 1} | items | list }} {{ 'a=b'.partition('=') }} {{ (1, 2) | tojson }}",
    "{{ 2.5 | round }} {{ 3.5 | round }} {{ 2.675 | round(2) }} {{ 2.1 | round(0, 'ceil') }} {{ 7 // -2 }} {{ 2 * 3 ** 2 }}",
    "{{ '%d' % 1 }} {{ '%s=%05.1f' % ('a', 2.25) }} {{ '%(a)s' % {'a': 'b'} }} {{ '%s' % messages[0].role }}",
    "{% set n = messages | length %}{{ n % 2 }} {{ -n % 2 }} {{ n % -2 }} {{ n % 2.5 }} {{ -n * 2 }} {{ (n) * [0] }}",
    "{{ messages | length % 0 }}",
    "{{ '<' + '<' | safe + '<' }} {{ '<' ~ '<' | safe + '<' }} {{ '<' | e | e }} {{ ['<'] | safe }} {{ '<' | e + '<' }}",
    "{{ 'one two three four' | truncate(9) }}|{{ 'one two three' | truncate(7, true, '!', 0) }}|{{ 'one two' | truncate(4) }}",
    "[{{ 'a' | center(4) }}|{{ 'ab'.center(5, '*') }}|{{ 'a'.ljust(3) }}|{{ 'a'.rjust(3, '.') }}|{{ '-1'.zfill(4) }}]",
    "{{ '{}-{:>3}'.format('a', 1) }} {{ 'aaa'.replace('a', 'b', 1) }} {{ '<b>a</b>  c' | striptags }}",
    "{% set a = {'items': {'type': 'x'} } %}{{ a.items.type is defined }} {{ a['items'].type }} {{ a.items is mapping }}",
    "{% set ns = namespace(items=[1]) %}{% set ns.items = ns.items + [2] %}{{ ns.items }} {{ ns.items | join(*['-']) }}",
    "{% for a in [[1, [2]], 3] recursive %}{{ loop(a) if a is iterable else a }}{% endfor %}{{ 1 < 2 < messages | length }}",
    "{{ messages | groupby('role') | map(attribute='grouper') | list }} {{ messages | selectattr('role', 'eq', 'x') | list }}",
]

TEXTS = ["Good morning", " all <tool> the</s> <|end|>Good", "<|endoftext|>a<|pad|> the<s>"]
NAMES = "{{ bos_token }}|{{ eos_token }}|{{ unk_token }}|{{ pad_token }}|{{ eot_token }}|{{ messages[0].content }}"
ROOMY = {"vocab_size": 400}


def flags(content: str, **more: bool) -> Json:
    return {"content": content, "lstrip": False, "rstrip": False, "normalized": False, "single_word": False, **more}


# A base, then keys to set in its files.
TOKENIZERS: dict[str, tuple[str, Json]] = {
    "listed in the config": (
        "llama",
        {
            "tokenizer_config.json": {
                "eos_token": "<|end|>",
                "added_tokens_decoder": {"385": flags("<|end|>", lstrip=True), "384": flags("<tool>", special=False)},
            }
        },
    ),
    "listed in the older files": (
        "llama",
        {
            "added_tokens.json": {"<|end|>": 385, "<tool>": 384},
            "tokenizer_config.json": {"eos_token": "<|eos|>"},
            "special_tokens_map.json": {"eos_token": flags("<|end|>")},
        },
    ),
    "flags changed by the config": (
        "llama",
        {"tokenizer_config.json": {"added_tokens_decoder": {"2": flags("<|pad|>", rstrip=True, special=True)}}},
    ),
    "only named": (
        "llama",
        {
            "config.json": ROOMY,
            "tokenizer_config.json": {"pad_token": "<tool>", "additional_special_tokens": ["<|end|>"]},
        },
    ),
    "a table of names": ("llama", {"tokenizer_config.json": {"extra_special_tokens": {"eot_token": "<|pad|>"}}}),
    "a name of its own": ("llama", {"config.json": ROOMY, "tokenizer_config.json": {"eot_token": "<|end|>"}}),
    "a declared class": ("llama", {"config.json": ROOMY, "tokenizer_config.json": {"tokenizer_class": "GPT2Tokenizer"}}),
    "the class of gpt2": ("gpt2", {"config.json": ROOMY, "tokenizer_config.json": {"bos_token": None}}),
    "the class of qwen3": ("qwen3", {"config.json": ROOMY}),
    "the class of qwen2": ("qwen2", {"config.json": ROOMY, "tokenizer_config.json": {"tokenizer_class": "GPT2Tokenizer"}}),
    "the llama class on bytes": ("llama", {"tokenizer_config.json": {"tokenizer_class": "LlamaTokenizerFast"}}),
    "no class": ("sentencepiece", {}),
    "the llama class": ("sentencepiece", {"tokenizer_config.json": {"tokenizer_class": "LlamaTokenizer"}}),
    "legacy": ("sentencepiece", {"tokenizer_config.json": {"tokenizer_class": "LlamaTokenizer", "legacy": True}}),
    "split special tokens": ("llama", {"tokenizer_config.json": {"split_special_tokens": True}}),
    "a prefix space": (
        "gpt2",
        {"config.json": ROOMY, "tokenizer_config.json": {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": True}},
    ),
    "a prefix space and no class": ("llama", {"tokenizer_config.json": {"add_prefix_space": True}}),
    "the code llama class": (
        "sentencepiece",
        {"config.json": ROOMY, "tokenizer_config.json": {"tokenizer_class": "CodeLlamaTokenizer", "legacy": True}},
    ),
    **{
        f"the class that {model_type} declares": (
            base,
            {"config.json": {**ROOMY, "model_type": model_type}, "tokenizer_config.json": {"tokenizer_class": declared}},
        )
        for model_type, base, declared in [
            ("granite", "llama", "GPT2Tokenizer"),
            ("ministral3", "sentencepiece", "LlamaTokenizerFast"),
            ("phi3", "sentencepiece", "LlamaTokenizer"),
            ("qwen3_5", "qwen3", "PreTrainedTokenizerFast"),
        ]
    },
    "no prefix space": (
        "sentencepiece",
        {"tokenizer_config.json": {"tokenizer_class": "LlamaTokenizer", "add_prefix_space": False}},
    ),
}


def load(base: str, edits: Json) -> Any:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(TINY / base.replace("sentencepiece", "llama"), folder, dirs_exist_ok=True)
        if base == "sentencepiece":
            shutil.copy(HERE.parent / "sentencepiece/tokenizer.json", folder)
        for file, keys in edits.items():
            path = folder / file
            path.write_text(json.dumps({**(json.loads(path.read_text()) if path.exists() else {}), **keys}))
        return AutoTokenizer.from_pretrained(folder)


def render(tokenizer: Any, template: str, chat: Json) -> str | None:
    """The rendered chat, or None if the template fails."""
    is_continued = chat.get("continue", False)
    try:
        text: str = tokenizer.apply_chat_template(
            copy.deepcopy(chat["messages"]),
            tools=chat.get("tools"),
            chat_template=template,
            add_generation_prompt=not is_continued,
            continue_final_message=is_continued,
            tokenize=False,
            **chat.get("kwargs", {}),
        )
    except Exception:  # noqa: BLE001 - a template can raise whatever Python can
        return None
    return text


def record_chats(folder: Path) -> Json:
    tokenizer = load("llama", {"tokenizer_config.json": NAMED_TOKENS})
    templates = {}
    for path in sorted(folder.glob("*.jinja")):
        texts = {name: render(tokenizer, path.read_text(), chat) for name, chat in CHATS.items()}
        templates[str(folder.relative_to(HERE) / path.name if folder.is_relative_to(HERE) else path)] = texts
    expressions = {source: render(tokenizer, source, CHATS["one call"]) for source in EXPRESSIONS}
    return {"chats": CHATS, "templates": templates, "expressions": expressions}


def record_tokenizer(base: str, edits: Json) -> Json:
    tokenizer = load(base, edits)
    tokens = [tokenizer.encode(text) for text in TEXTS]
    return {
        "base": base,
        "edits": edits,
        "tokens": tokens,
        "literal": [tokenizer.encode(text, split_special_tokens=True) for text in TEXTS],
        "decoded": [tokenizer.decode(ids) for ids in tokens],
        "skipped": [tokenizer.decode(ids, skip_special_tokens=True) for ids in tokens],
        "names": render(tokenizer, NAMES, {"messages": [{"role": "user", "content": "hi"}]}),
    }


def write(name: str, parts: Json) -> None:
    """Writes one case to a line."""
    sections = [f'"transformers": "{transformers.__version__}"']
    for key, cases in parts.items():
        lines = (f"{json.dumps(case)}: {json.dumps(value, ensure_ascii=False)}" for case, value in cases.items())
        sections.append(f'"{key}": {{\n' + ",\n".join(lines) + "\n}")
    (HERE / name).write_text("{\n" + ",\n".join(sections) + "\n}\n")


if __name__ == "__main__":
    write("chats.json", record_chats(Path(sys.argv[1]).resolve() if sys.argv[1:] else HERE / "templates"))
    cases = {name: record_tokenizer(*case) for name, case in TOKENIZERS.items()}
    write("tokenizers.json", {"inputs": {"texts": TEXTS, "names": NAMES}, "cases": cases})
