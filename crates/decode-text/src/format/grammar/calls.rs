//! The rules of calls, around their arguments.

use super::Writer;
use crate::Result;
use crate::format::ToolChoice;
use crate::format::kinds::Kinds;
use crate::format::pattern::{Unit, Units, chars};
use crate::format::tools::bad_tool;

/// What a marker's lead comes after.
#[derive(Clone, Copy)]
pub(super) enum Lead {
    /// Nothing but the white space that the template writes.
    Alone,
    /// Text that this regular expression matches.
    After(&'static str),
}

impl Writer<'_> {
    /// Writes the arguments of each tool that may be called, with the call's end.
    pub(super) fn write_arguments(&mut self) -> Result<()> {
        let turn = self.turn;
        let Some(calls) = turn.calls() else { return Ok(()) };
        for (index, tool) in turn.tools.iter().enumerate().filter(|(_, tool)| turn.choice.allows(tool)) {
            self.tool = index;
            let arguments = match &calls.members {
                Some(members) => self.members(members, &calls.end)?,
                None => self.value(&tool.parameters, Kinds::OBJECT)?.map(|object| {
                    let end = self.with_name(&calls.end);
                    self.lark.rule(format!("{object} {end}"))
                }),
            };
            let arguments = arguments.ok_or_else(|| bad_tool(index, "has `parameters` that no arguments can meet"))?;
            self.arguments.push((&tool.name, arguments));
        }
        Ok(())
    }

    /// Exactly `pattern`, in a call of the tool that is being written.
    pub(super) fn with_name(&mut self, pattern: &[Unit]) -> String {
        self.lark.exact(&pattern.replace(&[Unit::Name], &chars(&self.turn.tools[self.tool].name)))
    }

    /// A call that begins with `head`, and all that follows it. `None` if the sequence would end in the head.
    pub(super) fn calls(&mut self, head: &[Unit], lead: Lead) -> Option<String> {
        let (turn, first) = (self.turn, self.call(head, Some(lead))?);
        let calls = turn.calls()?;
        if self.lark.ends_in(&calls.end) {
            return Some(first);
        }
        let may_go_on = turn.has_parallel_calls && !matches!(turn.choice, ToolChoice::Function(_));
        let next = calls.next.as_ref().filter(|_| may_go_on).and_then(|head| self.call(head, None));
        let next = next.map(|next| format!("({next})*")).unwrap_or_default();
        let has_ending = self.lark.ends_in(&calls.ending) && !self.lark.ends_in(&calls.close);
        let ending = if has_ending { self.lark.optional(&calls.ending) } else { String::new() };
        Some(format!("{first} {next} {} {ending}", self.lark.exact(&calls.close)))
    }

    /// One call. With no `lead`, its head is written exactly.
    fn call(&mut self, head: &[Unit], lead: Option<Lead>) -> Option<String> {
        if self.lark.ends_in(head) {
            return None;
        }
        // All tools share the part before the name, unless the name is needed to tell the call from text.
        let is_told_by_name = matches!(lead, Some(Lead::After(_))) && head.lead().contains(&Unit::Name);
        let (shared, own) = head.split_at(head.iter().position(|&unit| unit == Unit::Name)?);
        let mut options = Vec::new();
        for (name, arguments) in self.arguments.clone() {
            let named = |pattern: &[Unit]| pattern.replace(&[Unit::Name], &chars(name));
            let start = match lead {
                Some(Lead::After(before)) if is_told_by_name => {
                    format!(
                        "{} {}",
                        self.lark.up_to(before, &named(head.lead())),
                        self.lark.exact(&named(head.after_lead()))
                    )
                }
                _ => format!("{} {}", self.lark.exact(&chars(name)), self.lark.exact(&named(&own[1..]))),
            };
            options.push(format!("{start} {arguments}"));
        }
        let shared = match lead {
            _ if is_told_by_name => String::new(),
            Some(lead) => self.opening(shared, lead),
            None => self.lark.exact(shared),
        };
        Some(format!("{shared} {}", self.lark.choice(options)?))
    }
}
