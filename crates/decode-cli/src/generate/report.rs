//! Writes a request's answer, as JSON or as text.

use std::fmt::Write;

use anyhow::Result;
use decode_core::{FinishReason, Sequence, Stats};
use serde_json::{Value, json};

use crate::output::{Output, note, number};

pub(super) fn json(answer: &decode_core::Output) -> Value {
    let Stats { prompt_tokens, cached_tokens, generated_tokens, model_calls, prefill, decode, drafts, .. } =
        &answer.stats;
    let mut stats = json!({
        "prompt_tokens": prompt_tokens,
        "cached_tokens": cached_tokens,
        "generated_tokens": generated_tokens,
        "model_calls": model_calls,
        "drafted": drafts.as_ref().map_or(0, |drafts| drafts.drafted()),
        "accepted": drafts.as_ref().map_or(0, |drafts| drafts.accepted()),
        "prefill_ms": prefill.as_micros() as f64 / 1e3,
        "decode_ms": decode.as_micros() as f64 / 1e3,
    });
    if let Some(drafts) = drafts {
        stats["accept_rates"] = drafts.accept_rates().into();
        stats["draft_rates"] = drafts.draft_rates().into();
    }
    json!({"sequences": answer.sequences.iter().map(sequence).collect::<Value>(), "stats": stats})
}

fn sequence(sequence: &Sequence) -> Value {
    let mut fields = json!({
        "token_ids": sequence.tokens,
        "text": sequence.text,
        "score": number(sequence.score),
        "token_logprobs": sequence.logprobs.iter().copied().map(number).collect::<Value>(),
        "finish_reason": finish_reason(sequence),
    });
    if sequence.constraint_unmet {
        fields["constraint_unmet"] = true.into();
    }
    fields
}

fn finish_reason(sequence: &Sequence) -> &'static str {
    match sequence.finish_reason {
        Some(FinishReason::EndToken) => "eos",
        Some(FinishReason::Length) => "length",
        Some(FinishReason::Time) => "time",
        _ => "stop",
    }
}

/// Writes the ranked results, or the text past the `shown` bytes of it, and then the statistics.
pub(super) fn text(answer: &decode_core::Output, ranked: bool, shown: usize, output: &mut Output) -> Result<()> {
    for (rank, sequence) in (1..).zip(&answer.sequences) {
        match ranked {
            true => output.text(&format!("{rank}. [{:.4}] {}\n", sequence.score, sequence.text))?,
            false => output.text(&format!("{}\n", sequence.text.get(shown..).unwrap_or_default()))?,
        }
    }
    note(summary(answer)?);
    Ok(())
}

fn summary(answer: &decode_core::Output) -> Result<String> {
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
        write!(
            line,
            "; ended by {}{}",
            finish_reason(best),
            if best.constraint_unmet { ", grammar unmet" } else { "" }
        )?;
    }
    Ok(line + "]")
}
