//! GGUF files can hold the name of one of llama.cpp's built-in formats in place of a template.

use crate::Chat;

const CHATML: &str = "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content }}<|im_end|>\n{% endfor %}\
    {% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

const MISTRAL_V7_TEKKEN: &str = "{{ bos_token }}{% for turn in messages %}\
    {% if turn.role == 'system' %}[SYSTEM_PROMPT]{{ turn.content }}[/SYSTEM_PROMPT]\
    {% elif turn.role == 'user' %}[INST]{{ turn.content }}[/INST]\
    {% else %}{{ turn.content }}</s>{% endif %}{% endfor %}";

/// An error quotes this many characters of an unknown name.
const QUOTED_CHARACTERS: usize = 60;

/// The Jinja source that `template` stands for: itself, unless it has no tag and so would lose the chat's text.
pub(super) fn resolve<'a>(template: &'a str, chat: &Chat) -> Result<&'a str, String> {
    let has_text = || chat.messages.iter().any(|message| message["content"] != "");
    match template.trim() {
        "chatml" => Ok(CHATML),
        "mistral-v7-tekken" => Ok(MISTRAL_V7_TEKKEN),
        name if !name.contains("{{") && !name.contains("{%") && has_text() => Err(format!(
            "it is `{}`, which is not Jinja, and the only formats known by name are chatml and mistral-v7-tekken",
            name.chars().take(QUOTED_CHARACTERS).collect::<String>()
        )),
        _ => Ok(template),
    }
}
