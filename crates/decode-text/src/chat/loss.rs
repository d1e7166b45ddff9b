//! Finds the parts of a chat that a template leaves out.
//!
//! What a template drops depends on the whole chat: on a turn's place, on its neighbours and on the variables. So the
//! chat itself is rendered once more, with a label on each part, and each label must show.

use std::collections::HashSet;

use serde_json::Value;

use super::fit::has_text;
use super::{Chat, Ending, bad, openai};
use crate::markers::LABEL;
use crate::{Error, Result};

/// `render` writes a chat as the prompt was written.
pub(super) fn check(chat: &Chat, render: impl FnOnce(Chat) -> Result<String>) -> Result<()> {
    let mut labelled = chat.clone();
    if labelled.ending == Ending::Continued {
        labelled.ending = Ending::Closed;
    }
    let mut labels = Labels::default();
    for (index, message) in labelled.messages.iter_mut().enumerate() {
        labels.put_on_message(index, message);
    }
    for (index, tool) in labelled.tools.iter_mut().flatten().enumerate() {
        let function = if tool["function"].is_object() { &mut tool["function"] } else { tool };
        labels.put(Part::Tool(index), &mut function["name"]);
    }
    let text = render(labelled)?;
    let shown: HashSet<usize> =
        text.split(LABEL).skip(1).filter_map(|rest| rest.split_once('#')?.0.parse().ok()).collect();
    match labels.parts.iter().enumerate().find(|(number, _)| !shown.contains(number)) {
        Some((_, part)) => Err(part.error(chat)),
        None => Ok(()),
    }
}

enum Part {
    Text(usize),
    Call(usize, usize),
    Tool(usize),
}

#[derive(Default)]
struct Labels {
    parts: Vec<Part>,
}

impl Labels {
    fn put_on_message(&mut self, index: usize, message: &mut Value) {
        if has_text(message) || message["role"] == "tool" {
            self.put(Part::Text(index), &mut message["content"]);
        }
        for (call, function) in openai::functions(message).enumerate() {
            self.put(Part::Call(index, call), &mut function["name"]);
        }
    }

    /// Puts a new label at both ends of `text`, as one of them may be reasoning that the template is free to drop.
    fn put(&mut self, part: Part, text: &mut Value) {
        let label = format!("{LABEL}{}#", self.parts.len());
        *text = format!("{label}{}{label}", text.as_str().unwrap_or_default()).into();
        self.parts.push(part);
    }
}

impl Part {
    fn error(&self, chat: &Chat) -> Error {
        let lost = "would not reach the model, as its chat template leaves";
        let place = |index: usize| match index.checked_sub(chat.system_turns) {
            Some(index) => format!("messages[{index}]"),
            None => "system".to_owned(),
        };
        match *self {
            Self::Text(index) => {
                let role = openai::quoted(chat.messages[index]["role"].as_str().unwrap_or_default());
                let problem = format!("{lost} out the text of this `{role}` turn; change the turn's role or its place");
                bad(place(index), problem)
            }
            Self::Call(index, call) => bad(
                format!("{}.tool_calls[{call}]", place(index)),
                format!(
                    "{lost} this call out; put it in the turn's text, or use a model that was trained with such calls"
                ),
            ),
            Self::Tool(index) => bad(
                format!("tools[{index}]"),
                format!(
                    "{lost} it out of this chat; describe it in a message, or use a model that was trained with tools"
                ),
            ),
        }
    }
}
