//! Puts a chat into the form that a template's probe has found it to need.

use serde_json::{Map, Value, json};

use super::{Chat, keep_big_integers, openai};
use crate::template::probe::{Habits, TextBesideCalls};

impl Chat {
    /// The chat as the template must be given it.
    pub(crate) fn fitted(&self, habits: &Habits) -> Self {
        let mut chat = self.clone();
        for message in &mut chat.messages {
            if message["role"] == "developer" && !habits.knows_developer {
                message["role"] = "system".into();
            }
            if message.get("content").is_none() && habits.calls.needs_content {
                message["content"] = "".into();
            }
            for function in openai::functions(message) {
                function["arguments"] = fitted_arguments(function["arguments"].take(), habits);
            }
        }
        chat
    }

    /// Gives an assistant's text a turn of its own before its calls, where the template would drop it beside them.
    pub(crate) fn with_text_apart(mut self, habits: &Habits) -> Self {
        let mut is_answered = false;
        for mut message in std::mem::take(&mut self.messages).into_iter().rev() {
            let is_dropped = match habits.text_beside_calls {
                TextBesideCalls::AsGiven => false,
                TextBesideCalls::AsReasoning => is_answered || message.get("reasoning_content").is_some(),
                TextBesideCalls::InOwnTurn => true,
            };
            if is_dropped && message.get("tool_calls").is_some() && has_text(&message) {
                let text = json!({"role": message["role"], "content": message["content"]});
                message["content"] = "".into();
                self.messages.push(std::mem::replace(&mut message, text));
            }
            is_answered |= message["role"] == "assistant" && message.get("tool_calls").is_none();
            self.messages.push(message);
        }
        self.messages.reverse();
        self
    }
}

pub(super) fn has_text(message: &Value) -> bool {
    message["content"].as_str().is_some_and(|text| !text.trim().is_empty())
}

fn fitted_arguments(arguments: Value, habits: &Habits) -> Value {
    match arguments {
        Value::String(text) if !habits.calls.needs_text => {
            match serde_json::from_str::<Map<String, Value>>(&keep_big_integers(&text)) {
                Ok(fields) => fields.into(),
                // A call that was cut off stays in the chat as the model wrote it, as nearly as the template allows.
                Err(_) if habits.takes_text_arguments => text.into(),
                Err(_) => json!({"arguments": text}),
            }
        }
        Value::Object(_) if habits.calls.needs_text => super::integers::to_json_text(&arguments).into(),
        same => same,
    }
}
