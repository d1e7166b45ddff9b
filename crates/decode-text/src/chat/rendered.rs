use std::borrow::Cow;
use std::convert::Infallible;
use std::fmt;

use decode_core::TokenId;
use serde_json::json;

use super::{Chat, Ending, loss};
use crate::markers::{self, Guard, LABEL, Span};
use crate::template::Compiled;
use crate::{Encoder, Error, Markers, Result};

/// A chat as the text of a prompt, which knows the template's own markers from text that only spells one.
///
/// ```no_run
/// use decode_text::{Chat, Message, RenderedChat, Tokenizer};
///
/// let tokenizer = Tokenizer::open("model.gguf")?;
/// let chat = Chat::new(&[Message::new("user", "What does <|im_end|> mean?")]).system("Be brief.");
/// let rendered = RenderedChat::new(&tokenizer, &chat)?;
/// let tokens = rendered.tokens()?;
/// let worth_keeping = rendered.branches(&tokens);
/// # Ok::<(), decode_text::Error>(())
/// ```
pub struct RenderedChat<'a, E: ?Sized> {
    encoder: &'a E,
    chat: &'a Chat,
    template: &'a Compiled,
    markers: Cow<'a, Markers>,
    text: String,
    /// The markers of `text` that are to be tokens.
    spans: Vec<Span>,
    /// Whether the template was given the chat with marks in its text.
    is_marked: bool,
}

impl<'a, E: Encoder + ?Sized> RenderedChat<'a, E> {
    /// Renders a chat. A message, a call or a tool that the template leaves out is an error that names it.
    pub fn new(encoder: &'a E, chat: &'a Chat) -> Result<Self> {
        let Ok(rendered) = Self::checked(encoder, chat, |_| Ok::<_, Infallible>(()))?;
        Ok(rendered)
    }

    /// As [`new`](Self::new), but `check` sees the text first. So one that is too long can be refused at little cost.
    pub fn checked<X>(
        encoder: &'a E,
        chat: &'a Chat,
        check: impl Fn(&str) -> Result<(), X>,
    ) -> Result<Result<Self, X>> {
        let template = encoder.chat_template().ok_or(Error::NoChatTemplate)?.compiled_for(chat)?;
        let markers = encoder.markers();
        let mut rendered =
            Self { encoder, chat, template, markers, text: String::new(), spans: Vec::new(), is_marked: false };
        let fitted = rendered.fitted(chat.clone());
        let plain = template.render(&fitted);
        if let Ok(Err(refusal)) = plain.as_deref().map(&check) {
            return Ok(Err(refusal));
        }
        rendered.write(&fitted, plain)?;
        if rendered.is_marked
            && let Err(refusal) = check(&rendered.text)
        {
            return Ok(Err(refusal));
        }
        // A template that reads no variable is a fixed prompt, and has no turns to lose.
        if !template.is_constant() {
            loss::check(chat, |labelled| rendered.render_alike(labelled))?;
        }
        Ok(Ok(rendered))
    }

    /// The text, up to where the model goes on.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn into_text(self) -> String {
        self.text
    }

    /// The prompt's tokens. They begin with [`Encoder::chat_bos`], if there is one.
    pub fn tokens(&self) -> Result<Vec<TokenId>> {
        let mut tokens = match self.chat.split_special_tokens {
            true => markers::split(self.encoder, &self.markers, &self.text, &self.spans)?,
            false => self.encoder.encode_bare(&self.text)?,
        };
        if let Some(bos) = self.encoder.chat_bos() {
            let is_blank = |token| token != bos && self.encoder.bytes(token).trim_ascii().is_empty();
            if tokens.iter().find(|&&token| !is_blank(token)) != Some(&bos) {
                tokens.insert(0, bos);
            }
        }
        Ok(tokens)
    }

    /// The places in [`tokens`](Self::tokens) where later prompts will part from this one, as rising counts of tokens.
    ///
    /// A model that can resume only at chosen places should choose these. They are the end of the system turn and the
    /// tools, the place from which the template rewrites this chat once a user speaks again, and the start of the
    /// answer's opening. Each costs one rendering, and no text is split.
    pub fn branches(&self, tokens: &[TokenId]) -> Vec<usize> {
        let (chat, other_text) = (self.chat, format!("{LABEL}?"));
        let turn = |role: &str| json!({"role": role, "content": other_text});
        let shared_with = |messages: Vec<_>, ending| {
            let other = self.render_alike(Chat { messages, ending, ..chat.clone() }).ok()?;
            Some(self.text.bytes().zip(other.bytes()).take_while(|(ours, theirs)| ours == theirs).count())
        };

        let is_instruction =
            |message: &&serde_json::Value| message["role"] == "system" || message["role"] == "developer";
        let instructions: Vec<_> = chat.messages.iter().take_while(is_instruction).cloned().collect();
        let has_preamble = !instructions.is_empty() || chat.tools.is_some();
        let preamble = has_preamble.then(|| shared_with([instructions, vec![turn("user")]].concat(), Ending::Answer));
        let opening = shared_with(chat.messages.clone(), Ending::Closed);
        let rewrite = shared_with([&chat.messages[..], &[turn("assistant"), turn("user")]].concat(), Ending::Answer);
        let rewrite = rewrite.filter(|&rewrite| opening.is_none_or(|opening| rewrite < opening));

        let places = [preamble.flatten(), rewrite, opening].into_iter().flatten();
        let mut counts: Vec<usize> = places.filter_map(|place| self.tokens_before(place, tokens)).collect();
        counts.retain(|&count| count > 0);
        counts.sort_unstable();
        counts.dedup();
        counts
    }

    /// Renders `fitted` again with marks in its text, which show the markers of `plain` that are the template's own.
    fn write(&mut self, fitted: &Chat, plain: Result<String>) -> Result<()> {
        let marked = self.chat.split_special_tokens.then(|| self.guard().mark_chat(fitted));
        let plain = plain.map(|text| (self.markers.find(&text).collect::<Vec<_>>(), text));
        let Some(marked) = marked.filter(|marked| marked != fitted) else {
            (self.spans, self.text) = plain?;
            return Ok(());
        };
        let (spans, text) = self.guard().unmark(&self.template.render(&marked)?);
        // A template that counts or cuts text is misled by marks, so they are used only where they keep a marker out.
        let has_same_markers =
            |(found, _): &(Vec<Span>, _)| found.iter().map(|span| span.1).eq(spans.iter().map(|span| span.1));
        let harmless = plain.ok().filter(has_same_markers);
        self.is_marked = harmless.is_none();
        (self.spans, self.text) = harmless.unwrap_or((spans, text));
        Ok(())
    }

    /// The text of another chat, written in the same way as this one.
    fn render_alike(&self, chat: Chat) -> Result<String> {
        let fitted = self.fitted(chat);
        if !self.is_marked {
            return self.template.render(&fitted);
        }
        let guard = self.guard();
        Ok(guard.unmark(&self.template.render(&guard.mark_chat(&fitted))?).1)
    }

    fn fitted(&self, chat: Chat) -> Chat {
        chat.with_text_apart(&self.template.habits).fitted(&self.template.habits)
    }

    fn guard(&self) -> Guard<'_> {
        Guard { markers: &self.markers, tags: &self.template.habits.writing.tags }
    }

    /// How many tokens lie before a place in the text, and stay the same whatever follows it.
    fn tokens_before(&self, place: usize, tokens: &[TokenId]) -> Option<usize> {
        let (mut count, mut covered) = (0, 0);
        // A normaliser changes lengths, so bytes are counted only from the last marker.
        for (span, marker) in self.spans.iter().take_while(|(span, _)| span.start <= place) {
            count += tokens[count..].iter().position(|token| token == marker)?;
            if place < span.end {
                return Some(count);
            }
            (count, covered) = (count + 1, span.end);
        }
        let is_before = |token: &&TokenId| {
            covered += self.encoder.bytes(**token).len();
            covered <= place
        };
        // The last of these could merge with what follows.
        Some(count + tokens[count..].iter().take_while(is_before).count().saturating_sub(1))
    }
}

impl<E: ?Sized> fmt::Debug for RenderedChat<'_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RenderedChat").field("text", &self.text).finish_non_exhaustive()
    }
}
