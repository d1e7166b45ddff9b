use serde_json::{Value, json};

/// A new piece of a [`Reply`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delta {
    /// More reasoning.
    Reasoning(String),
    /// More of the answer's text.
    Content(String),
    /// A call begins.
    Call {
        /// Its place among the reply's calls.
        index: usize,
        /// What the tool's result refers to it by.
        id: String,
        /// The tool.
        name: String,
    },
    /// More of a call's arguments. The pieces, joined, are a JSON object.
    Arguments {
        /// The call.
        index: usize,
        /// The piece.
        text: String,
    },
    /// The last call was cut off, or broke its format, and is dropped. That can happen before its name is known, and
    /// so with no [`Call`](Self::Call).
    Abandoned {
        /// The place that it would have had. The next call, if any, takes it.
        index: usize,
    },
}

impl Delta {
    /// Appends it to `deltas`, as part of the last one if it continues that.
    pub fn join_to(self, deltas: &mut Vec<Self>) {
        match (deltas.last_mut(), self) {
            (Some(Self::Reasoning(last)), Self::Reasoning(text))
            | (Some(Self::Content(last)), Self::Content(text))
            | (Some(Self::Arguments { text: last, .. }), Self::Arguments { text, .. }) => last.push_str(&text),
            (_, delta) => deltas.push(delta),
        }
    }
}

/// A call of a tool.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolCall {
    /// The model's own id, if its format has one. Otherwise nine letters and digits, which every template takes.
    pub id: String,
    /// The tool.
    pub name: String,
    /// A JSON object.
    pub arguments: String,
}

/// An assistant's message: the sum of a parser's deltas.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reply {
    /// The answer's text.
    pub content: String,
    /// What the model wrote before it, to think.
    pub reasoning: String,
    /// The calls, in order.
    pub tool_calls: Vec<ToolCall>,
    /// Whether a call was begun and not finished. It is not among `tool_calls`.
    pub has_unfinished_call: bool,
}

impl Reply {
    /// Adds the next delta.
    pub fn add(&mut self, delta: &Delta) {
        match delta {
            Delta::Reasoning(text) => self.reasoning.push_str(text),
            Delta::Content(text) => self.content.push_str(text),
            Delta::Call { id, name, .. } => {
                self.tool_calls.push(ToolCall { id: id.clone(), name: name.clone(), arguments: String::new() });
            }
            Delta::Arguments { index, text } => {
                if let Some(call) = self.tool_calls.get_mut(*index) {
                    call.arguments.push_str(text);
                }
            }
            Delta::Abandoned { index } => {
                self.tool_calls.truncate(*index);
                self.has_unfinished_call = true;
            }
        }
    }

    /// The message as OpenAI's API writes it, which can be appended to the chat as it is.
    pub fn to_json(&self) -> Value {
        let has_content = !self.content.is_empty() || self.tool_calls.is_empty();
        let mut message = json!({"role": "assistant", "content": has_content.then_some(&self.content)});
        if !self.reasoning.is_empty() {
            message["reasoning_content"] = self.reasoning.as_str().into();
        }
        if !self.tool_calls.is_empty() {
            let call = |ToolCall { id, name, arguments }: &ToolCall| json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
            message["tool_calls"] = self.tool_calls.iter().map(call).collect();
        }
        message
    }
}

impl<'a> FromIterator<&'a Delta> for Reply {
    fn from_iter<I: IntoIterator<Item = &'a Delta>>(deltas: I) -> Self {
        let mut reply = Self::default();
        deltas.into_iter().for_each(|delta| reply.add(delta));
        reply
    }
}
