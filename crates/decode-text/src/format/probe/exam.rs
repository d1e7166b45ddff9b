use serde_json::{Value, json};

use super::{KEYS, NAMES, Probe};
use crate::format::pattern::Pattern;
use crate::format::{Format, Reply, ToolChoice};

/// A call that no part of a layout was taken from. A layout that misreads it is worse than none.
pub(in crate::format) struct Exam {
    written: Pattern,
}

fn arguments() -> Value {
    json!({KEYS[0]: "two words, or 3", KEYS[1]: -4.5})
}

impl Exam {
    pub(super) fn new(probe: &Probe<'_>) -> Option<Self> {
        Some(Self { written: probe.reply("", None, &[arguments()])? })
    }

    pub(in crate::format) fn is_passed_by(&self, format: &Format) -> bool {
        let properties = json!({KEYS[0]: {"type": "string"}, KEYS[1]: {"type": "number"}});
        let tools = [json!({"name": NAMES[0], "parameters": {"properties": properties}})];
        let Ok(turn) = format.turn(&[], &[]).tools(&tools, ToolChoice::Auto) else { return false };
        let (mut parser, mut deltas) = (turn.parser(0), Vec::new());
        self.written.iter().for_each(|&unit| parser.take(unit, &mut deltas));
        parser.finish(&mut deltas);
        let reply: Reply = deltas.iter().collect();
        matches!(&reply.tool_calls[..], [call] if call.arguments.parse().is_ok_and(|read: Value| read == arguments()))
    }
}
