//! One answer as text, written as it comes.

use std::fmt::Write;

use anyhow::Result;
use decode_engine::{Answer, Reply};

use crate::output::{Output, note};

/// How much of the first sequence is written.
#[derive(Default)]
pub(super) struct Shown {
    reasoning: usize,
    content: usize,
    is_reasoning: bool,
}

impl Shown {
    /// Writes what is new in `reply`, and says whether anything was.
    pub(super) fn extend(&mut self, reply: &Reply, output: &mut Output) -> Result<bool> {
        let (reasoning, content) = (&reply.reasoning[self.reasoning..], &reply.content[self.content..]);
        (self.reasoning, self.content) = (reply.reasoning.len(), reply.content.len());
        if !reasoning.is_empty() {
            output.aside(reasoning)?;
            self.is_reasoning = true;
        }
        if !content.is_empty() {
            self.end_reasoning(output)?;
            output.text(content)?;
        }
        Ok(!reasoning.is_empty() || !content.is_empty())
    }

    /// Ends the line of an answer that has failed.
    pub(super) fn break_off(mut self, output: &mut Output) -> Result<()> {
        self.end_reasoning(output)?;
        if self.content > 0 { output.text("\n") } else { Ok(()) }
    }

    /// Writes the rest of the answer, whose sequences are `replies`, and then its statistics.
    pub(super) fn finish(mut self, answer: &Answer, replies: &[Reply], output: &mut Output) -> Result<()> {
        for ((rank, sequence), reply) in (1..).zip(&answer.sequences).zip(replies) {
            if answer.is_ranked {
                output.text(&format!("{rank}. [{:.4}] ", sequence.score))?;
            }
            std::mem::take(&mut self).finish_reply(reply, output)?;
        }
        write_notes(answer)
    }

    fn finish_reply(mut self, reply: &Reply, output: &mut Output) -> Result<()> {
        self.extend(reply, output)?;
        self.end_reasoning(output)?;
        if !reply.content.is_empty() || reply.tool_calls.is_empty() {
            output.text("\n")?;
        }
        for call in &reply.tool_calls {
            output.text(&format!("{}({})\n", call.name, call.arguments))?;
        }
        if reply.has_unfinished_call {
            note("The model began a call to a tool, and did not finish it");
        }
        Ok(())
    }

    fn end_reasoning(&mut self, output: &mut Output) -> Result<()> {
        if std::mem::take(&mut self.is_reasoning) { output.aside("\n\n") } else { Ok(()) }
    }
}

fn write_notes(answer: &Answer) -> Result<()> {
    if let Some(keywords) = &answer.ignored_keywords
        && !keywords.is_empty()
    {
        note(format_args!("These keywords of the schema were not enforced: {}", keywords.join(", ")));
    }
    let has_top_logprobs = answer.sequences.iter().any(|sequence| !sequence.top_logprobs.is_empty());
    if has_top_logprobs || answer.prompt_logprobs.is_some() {
        note("Add --json to see the log-probabilities");
    }
    note(summary(answer)?);
    Ok(())
}

fn summary(answer: &Answer) -> Result<String> {
    let stats = &answer.stats;
    let mut line = format!("[{} prompt tokens in {:.2} s", stats.prompt_tokens, stats.prefill.as_secs_f64());
    write!(line, "; {} tokens", stats.generated_tokens)?;
    // The first token comes with the prompt.
    if stats.generated_tokens > 1 {
        write!(line, " at {:.1} tokens/s", (stats.generated_tokens - 1) as f64 / stats.decode.as_secs_f64())?;
    }
    if let Some(drafts) = &stats.drafts {
        write!(line, "; {} of {} drafts accepted", drafts.accepted(), drafts.drafted())?;
    }
    if let Some(best) = answer.sequences.first() {
        write!(line, "; ended by {}", Answer::finish_reason(best))?;
        if best.constraint_unmet {
            line += ", grammar unmet";
        }
    }
    Ok(line + "]")
}
