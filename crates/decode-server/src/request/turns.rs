//! Gathers the blocks and items of the newer APIs into the messages that chat templates take.

use serde_json::{Value, json};

const BILLING_HEADER: &str = "x-anthropic-billing-header:";

/// What follows something of the same role joins its turn, since many templates demand that roles alternate.
#[derive(Default)]
pub(crate) struct Turns(Vec<Value>);

impl Turns {
    pub(crate) fn text(&mut self, role: &str, text: &str) {
        // Many templates take only one system turn, at the start.
        let is_opening = self.0.iter().take(2).all(|turn| turn["role"] == "system");
        match role {
            "system" | "developer" if is_opening => match without_billing_header(text) {
                "" => {}
                text => self.append("system", "content", text),
            },
            _ => self.append(role, "content", text),
        }
    }

    pub(crate) fn reasoning(&mut self, text: &str) {
        if !text.is_empty() {
            self.append("assistant", "reasoning_content", text);
        }
    }

    /// `arguments` is an object, or its text.
    pub(crate) fn call(&mut self, id: String, name: String, arguments: Value) {
        let call = json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
        match &mut self.turn_of("assistant")["tool_calls"] {
            Value::Array(calls) => calls.push(call),
            none => *none = vec![call].into(),
        }
    }

    pub(crate) fn result(&mut self, call_id: String, text: String) {
        self.0.push(json!({"role": "tool", "tool_call_id": call_id, "content": text}));
    }

    pub(crate) fn into_messages(self) -> Vec<Value> {
        self.0
    }

    fn append(&mut self, role: &str, field: &str, text: &str) {
        match &mut self.turn_of(role)[field] {
            Value::String(earlier) if !earlier.is_empty() => earlier.extend(["\n", text]),
            none => *none = text.into(),
        }
    }

    fn turn_of(&mut self, role: &str) -> &mut Value {
        if self.0.last().is_none_or(|turn| turn["role"] != role) {
            self.0.push(json!({"role": role}));
        }
        let last = self.0.len() - 1;
        &mut self.0[last]
    }
}

/// Some clients begin the system text with a line of `name=value;` pairs that change with each request. It tells the
/// model nothing, and no prefix after it would ever be found in the cache.
pub(crate) fn without_billing_header(system: &str) -> &str {
    let Some(header) = system.strip_prefix(BILLING_HEADER) else { return system };
    let line = header.split('\n').next().unwrap_or_default();
    // A proxy may have joined the next block to it with no newline.
    let is_pair = |piece: &&str| piece.contains('=') && !piece.trim().contains(' ');
    let pairs: usize = line.split_inclusive(';').take_while(is_pair).map(str::len).sum();
    header[if pairs > 0 { pairs } else { line.len() }..].trim_start()
}

#[test]
fn only_the_billing_header_is_dropped() {
    for (system, rest) in [
        ("x-anthropic-billing-header: cc_version=2.1.e5; cch=a5145;", ""),
        ("x-anthropic-billing-header: cc_version=2.1.e5; cch=a5145;Be brief; x=1;", "Be brief; x=1;"),
        ("x-anthropic-billing-header: cc_version=2.1.e5; cch=a5145\r\n\r\nBe brief.", "Be brief."),
        ("x-anthropic-billing-header: 7 f3\nBe brief.", "Be brief."),
        ("Explain x-anthropic-billing-header: a=1;", "Explain x-anthropic-billing-header: a=1;"),
    ] {
        assert_eq!(without_billing_header(system), rest);
    }
}
