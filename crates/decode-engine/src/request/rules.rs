//! Which keys do not go together. The same rules refuse a request, and say which [defaults](super::defaults) give way.

use super::types::{Choice, DraftKind};
use super::{Key, Keys, Role};
use crate::Error;

/// A key that cannot have its effect.
#[derive(PartialEq)]
pub(crate) struct Conflict {
    pub(super) key: Key,
    /// The keys whose values, or whose absence, stand in its way.
    pub(super) causes: Vec<Key>,
    /// What follows the key's name in the message.
    why: String,
}

impl From<Conflict> for Error {
    fn from(conflict: Conflict) -> Self {
        Self::conflict(conflict.key, conflict.why)
    }
}

impl Keys {
    pub(crate) fn conflicts(&self) -> Vec<Conflict> {
        let mut rules = Rules { keys: self, found: Vec::new() };
        rules.prompt();
        rules.constraint();
        rules.reply();
        if self.choices.is_some() {
            rules.choices();
        } else if self.wants_beams() {
            rules.beams();
        } else {
            rules.sequences();
        }
        rules.drafts();
        rules.found
    }

    pub(crate) fn wants_beams(&self) -> bool {
        self.first_of(Role::Search).is_some()
    }

    pub(crate) fn forces_words(&self) -> bool {
        self.has_effect(Key::ForceWords) || self.has_effect(Key::ForceWordsIds)
    }

    /// Whether the keys turn sampling on, in a request without beams or a chain. Beside `do_sample: false`, only a value
    /// that has an effect does.
    pub(crate) fn samples(&self) -> bool {
        let mut stages = Key::all().filter(|key| key.is_for_sampling());
        match self.do_sample {
            Some(samples) => samples || stages.any(|key| self.has_effect(key)),
            None => stages.any(|key| self.is_set(key)),
        }
    }
}

struct Rules<'k> {
    keys: &'k Keys,
    found: Vec<Conflict>,
}

impl Rules<'_> {
    fn prompt(&mut self) {
        let keys = self.keys;
        self.at_most_one(Role::Prompt);
        if keys.prompt_ids.is_some() {
            let settings = Key::of(Role::Template).chain([Key::SplitSpecialTokens]);
            self.refuse(settings, [Key::PromptIds], "cannot apply to prompt_ids; give a text prompt");
        }
        if keys.chat == Some(false) {
            self.refuse([Key::Messages], [Key::Chat], "need the chat template; leave out chat");
            let why = "needs the chat template, and chat is false; leave out one of the two";
            self.refuse(Key::of(Role::Template), [Key::Chat], why);
        }
        if keys.suffix.is_some() {
            self.suffix();
        }
        let first_role = keys.messages.iter().flatten().next().map(|message| &message["role"]);
        if first_role.is_some_and(|role| role == "system") {
            let why = "is set, and messages begins with a system turn too; give only one";
            self.refuse([Key::System], [Key::Messages], why);
        }
    }

    fn suffix(&mut self) {
        if self.keys.prompt_ids.is_some() || self.keys.messages.is_some() {
            self.refuse([Key::Suffix], [Key::PromptIds, Key::Messages], "needs a text prompt to follow; give prompt");
        }
        if self.keys.split_special_tokens == Some(false) {
            let why = "always keeps its text as text; leave out split_special_tokens";
            self.refuse([Key::Suffix], [Key::SplitSpecialTokens], why);
        }
        let why = "does not apply to filling in the middle; leave it out, or leave out suffix";
        self.refuse(Key::of(Role::Template).chain([Key::TokenHealing]), [Key::Suffix], why);
    }

    fn constraint(&mut self) {
        let keys = self.keys;
        self.at_most_one(Role::Constraint);
        if keys.has_effect(Key::TokenHealing) {
            let why = "could be broken by the text that token_healing adds; leave out one of the two";
            self.refuse(Key::of(Role::Constraint), [Key::TokenHealing], why);
        }
        if keys.json_schema.is_none() {
            self.refuse([Key::LenientSchema], [], "needs a json_schema; leave it out");
            if keys.regex.is_none() && keys.lark.is_none() {
                self.refuse([Key::GrammarAfter], [], "needs a json_schema, regex or lark; give one");
            }
        }
    }

    fn reply(&mut self) {
        let (keys, choice) = (self.keys, self.keys.tool_choice.as_ref());
        let may_call = keys.has_effect(Key::Tools) && !choice.is_some_and(Choice::is_none);
        if !keys.has_effect(Key::Tools) && !choice.is_none_or(Choice::needs_no_call) {
            self.refuse([Key::ToolChoice], [Key::Tools], "asks for a call, and there are no tools; give some");
        }
        for other in [Key::Choices, Key::GrammarAfter].into_iter().filter(|&key| may_call && keys.is_set(key)) {
            self.refuse(
                [Key::ToolChoice],
                [other],
                &format!("does not combine with {other}; leave out one of the two"),
            );
        }
        if keys.choices.is_some() {
            self.refuse([Key::MaxReasoningTokens], [Key::Choices], "has no effect on choices, which have no reasoning");
        }
        if keys.has_effect(Key::TokenHealing) {
            let settings = may_call.then_some(Key::Tools).into_iter().chain([Key::MaxReasoningTokens]);
            self.refuse(settings, [Key::TokenHealing], "and token_healing do not combine; leave out one of the two");
        }
    }

    fn choices(&mut self) {
        let picks_tokens = |key: &Key| matches!(key.role(), Role::Cut | Role::Search | Role::Beams | Role::Processor);
        // Clients ask for greedy decoding with a temperature of 0.
        let temperature = (self.keys.temperature != Some(0.0)).then_some(Key::Temperature);
        let settings = [Key::DoSample, Key::Chain, Key::NumReturnSequences].into_iter().chain(temperature);
        let why = "has no effect on choices, which are all scored by the model alone; leave it out";
        self.refuse(settings.chain(Key::all().filter(picks_tokens)), [Key::Choices], why);
        let why = "is processed, which would give every choice the probability 1; leave it out, and read each \
            choice's probability, which is its share among the choices";
        self.refuse([Key::LogprobsMode], [Key::Choices], why);
    }

    fn beams(&mut self) {
        let (keys, search) = (self.keys, Key::of(Role::Search));
        self.refuse([Key::Chain], search.clone(), "does not combine with beams; leave it out, or set num_beams to 1");
        let drafts = [Key::Draft].into_iter().chain(Key::of(Role::Drafts));
        self.refuse(drafts, search.clone(), "is for speculation, which does not work with beams; leave it out");
        if keys.temperature == Some(0.0) {
            let why = "is 0, and a beam search divides its logits by it; leave it out";
            self.refuse([Key::Temperature], search.clone(), why);
        }
        if keys.has_effect(Key::DoSample) {
            let settings = [Key::NumBeamGroups, Key::ForceWords, Key::ForceWordsIds];
            let why = "does not combine with do_sample in a beam search; leave out one of the two";
            self.refuse(settings, [Key::DoSample], why);
            self.refuse([Key::SamplerOrder], search.chain([Key::DoSample]), why);
        } else {
            let why = "is for sampling, and this search does not sample; leave it out, or set do_sample";
            self.refuse(Key::of(Role::Cut), search.chain([Key::DoSample]), why);
        }
        self.beam_counts();
    }

    fn beam_counts(&mut self) {
        let (beams, groups) = (self.keys.num_beams.unwrap_or(1), self.keys.num_beam_groups.unwrap_or(1));
        if groups > 0 && beams % groups != 0 {
            let why = format!("is {groups}, and {beams} beams do not split into that many equal groups");
            self.refuse([Key::NumBeamGroups], [Key::NumBeams], &why);
        }
        if let Some(results) = self.keys.num_return_sequences.filter(|&results| results > beams && beams > 0) {
            let why = format!("is {results}, and there are only {beams} beams; ask for fewer, or raise num_beams");
            self.refuse([Key::NumReturnSequences], [Key::NumBeams], &why);
        }
        if groups == 1 {
            let why = "does nothing with one group; leave it out, or raise num_beam_groups";
            self.refuse([Key::DiversityPenalty], [Key::NumBeamGroups], why);
        }
    }

    fn sequences(&mut self) {
        let why = "is for beam search, and there is 1 beam; leave it out, or raise num_beams";
        self.refuse(Key::of(Role::Beams), [Key::NumBeams], why);
        if self.keys.chain.is_some() {
            let stages = Key::all().filter(|key| key.is_for_sampling()).chain([Key::SamplerOrder]);
            self.refuse(stages, [Key::Chain], "does not combine with chain, which lists every stage in order");
        } else if !self.keys.samples() {
            let why = "is for beam search or sampling, and decoding is greedy; set do_sample, or raise num_beams";
            self.refuse([Key::NumReturnSequences], [Key::DoSample, Key::NumBeams], why);
        }
    }

    fn drafts(&mut self) {
        let keys = self.keys;
        if keys.draft == Some(DraftKind::None) {
            let why = "is for speculation, and draft is none; leave out one of the two";
            self.refuse(Key::of(Role::Drafts), [Key::Draft], why);
        }
        if matches!(keys.draft, Some(DraftKind::Ngram | DraftKind::Recycle)) {
            let why = "is rejection, which would be biased on n-gram drafts; use draft: model, or verify: match";
            self.refuse([Key::Verify], [Key::Draft], why);
        }
        if keys.draft == Some(DraftKind::Head) {
            let why = "is rejection, which needs a draft model; use draft: model, or verify: match";
            self.refuse([Key::Verify], [Key::Draft], why);
        }
        if keys.has_effect(Key::Verify) {
            let why = "gives guesses that verify: rejection cannot use; leave it out, or use verify: match";
            self.refuse([Key::Prediction], [Key::Verify], why);
        }
        if keys.has_effect(Key::Verify) && keys.draft_branching > Some(1) {
            let why = "is for trees, and verify: rejection drafts chains; leave it out, or use verify: match";
            self.refuse([Key::DraftBranching], [Key::Verify], why);
        }
    }

    /// Notes a conflict for each of `settings` that has an effect.
    fn refuse(
        &mut self,
        settings: impl IntoIterator<Item = Key>,
        causes: impl IntoIterator<Item = Key> + Clone,
        why: &str,
    ) {
        for key in settings.into_iter().filter(|&key| self.keys.has_effect(key)) {
            self.found.push(Conflict { key, causes: causes.clone().into_iter().collect(), why: why.into() });
        }
    }

    fn at_most_one(&mut self, role: Role) {
        let set: Vec<_> = Key::of(role).filter(|&key| self.keys.is_set(key)).collect();
        for (index, &later) in set.iter().enumerate().skip(1) {
            self.refuse(set[..index].iter().copied(), [later], &format!("and {later} are both set; give only one"));
        }
    }
}
