//! Every key of a request, once. The JSON reader, the command's flags, Python's types, the hints for a wrong name and
//! the [rules](super::rules) all come from here. `docs/requests.md` says more about each.
//!
//! An entry is the help, the variant, the name, the type and what else there is to say [`About`] it. After `neutral`
//! comes a test for the values that have no effect, which are never a conflict.

use decode_core::TokenId;
use serde_json::{Map, Value};

use super::declare::keys;
use super::key::{About, FlagForm, Role};
use super::types::{
    Choice, ConfigSource, DraftKind, DraftSize, EarlyStopping, Ids, LogprobsMode, Object, Phrase, SamplerOrder, Seed,
    Strings, Truncate, VerifyRule, is_off,
};

keys! {
    "Label" {
        /// Anything. The answer repeats it.
        Id id: Value = About::label();
        /// Anything. The answer repeats it.
        Category category: Value = About::label();
    }

    "Prompt" {
        /// The text to answer or continue.
        Prompt prompt: String = About::new("TEXT").role(Role::Prompt);
        /// The prompt as token ids.
        PromptIds prompt_ids: Ids = About::new("IDS").role(Role::Prompt).form(FlagForm::Ids)
            .elsewhere(&["input_ids", "prompt_token_ids"]);
        /// A chat, as a list of messages in OpenAI's form.
        Messages messages: Vec<Value> = About::new("JSON|FILE").role(Role::Prompt).form(FlagForm::JsonOrFile);
        /// The text after a gap, which the model fills in. The prompt is the text before it.
        Suffix suffix: String = About::new("TEXT").elsewhere(&["input_suffix"]);
        /// Put the text in the chat template. By default that is done if the model has one.
        Chat chat: bool = About::new("BOOL").role(Role::Template), neutral is_off;
        /// A system turn before the prompt.
        System system: String = About::new("TEXT").role(Role::Template).elsewhere(&["system_prompt"]);
        /// The tools that the chat template tells the model of.
        Tools tools: Vec<Object> = About::new("JSON|FILE").role(Role::Template).form(FlagForm::JsonOrFile),
            neutral Vec::is_empty;
        /// More names for the chat template, such as {"enable_thinking": false}.
        ChatTemplateKwargs chat_template_kwargs: Object = About::new("JSON").role(Role::Template)
            .elsewhere(&["enable_thinking"]), neutral Map::is_empty;
        /// Leave the last turn open, and continue it.
        ContinueFinalMessage continue_final_message: bool = About::new("BOOL").role(Role::Template), neutral is_off;
        /// With oldest_turns, a chat that is too long loses whole turns after its system turn. The default is none.
        Truncate truncate: Truncate = About::new("HOW").role(Role::Template).elsewhere(&["truncation"]),
            neutral |&how| how == Truncate::None;
        /// Keep a special token's name as text. The default is true in a chat, and false in a raw prompt.
        SplitSpecialTokens split_special_tokens: bool = About::new("BOOL"), neutral is_off;
        /// Let the prompt's last token be replaced by one that begins with it.
        TokenHealing token_healing: bool = About::new("BOOL").in_config(), neutral is_off;
        /// Share cached prefixes and drafts only with requests of this name.
        Scope scope: String = About::new("NAME").elsewhere(&["cache_salt"]);
    }

    "Tools and reasoning" {
        /// Whether the model calls a tool: auto, none, required, or {"name": NAME} for that one.
        ToolChoice tool_choice: Choice = About::new("CHOICE").elsewhere(&["function_call"]);
        /// Allow more than one call in an answer. The default is true.
        ParallelToolCalls parallel_tool_calls: bool = About::new("BOOL");
        /// Close the model's reasoning after this many tokens, so that its answer follows.
        MaxReasoningTokens max_reasoning_tokens: usize = About::new("N").role(Role::Template)
            .elsewhere(&["reasoning_budget", "thinking_budget", "thinking_token_budget"]);
    }

    "Stopping" {
        /// The most tokens to generate. The default is 512.
        MaxNewTokens max_new_tokens: usize = About::new("N").short('n').in_config()
            .elsewhere(&["max_tokens", "max_completion_tokens", "max_length", "n_predict", "num_predict"]);
        /// Ban end tokens until this many are generated.
        MinNewTokens min_new_tokens: usize = About::new("N").role(Role::Processor).in_config()
            .elsewhere(&["min_tokens", "min_length"]), neutral |&count| count == 0;
        /// The end tokens, or an empty list for none. The default is the model's.
        EosTokenId eos_token_id: Ids = About::new("IDS").form(FlagForm::Ids).in_config()
            .elsewhere(&["stop_token_ids"]);
        /// End the text before the first of these strings.
        Stop stop: Strings = About::new("TEXT").form(FlagForm::Texts).in_config()
            .elsewhere(&["stop_strings", "stop_sequences"]);
        /// Stop after this many seconds, with what there is so far.
        MaxTime max_time: f64 = About::new("SECONDS").in_config();
    }

    "Sampling" {
        /// Take defaults from this generation config, or from the model's own for "model".
        GenerationConfig generation_config: ConfigSource = About::new("model|JSON|FILE").form(FlagForm::JsonOrFile);
        /// Sample even if no sampling stage is set, or sample within a beam search.
        DoSample do_sample: bool = About::new("BOOL").in_config(), neutral is_off;
        /// Fix the random draws. The default is -1, which means any seed.
        Seed seed: Seed = About::new("N");
        /// Divide the logits by this.
        Temperature temperature: f64 = About::new("T").role(Role::Temperature).alias("temp").in_config()
            .elsewhere(&["temp"]), neutral |&t| t == 1.0;
        /// Keep this many of the likeliest tokens.
        TopK top_k: i64 = About::new("K").role(Role::Cut).in_config(), neutral |&k| k <= 0;
        /// Keep the likeliest tokens that together reach this probability.
        TopP top_p: f64 = About::new("P").role(Role::Cut).in_config(), neutral |&p| p >= 1.0;
        /// Keep tokens with at least this share of the likeliest one's probability.
        MinP min_p: f64 = About::new("P").role(Role::Cut).in_config(), neutral |&p| p <= 0.0;
        /// Keep the most typical tokens that together pass this probability.
        TypicalP typical_p: f64 = About::new("P").role(Role::Cut).in_config(), neutral |&p| p >= 1.0;
        /// Keep the likeliest tokens that hold this share of the entropy.
        TopH top_h: f64 = About::new("H").role(Role::Cut).in_config();
        /// The library in whose order the stages run. The default is transformers.
        SamplerOrder sampler_order: SamplerOrder = About::new("LIBRARY"),
            neutral |&order| order == SamplerOrder::Transformers;
        /// Any stages in any order, such as [{"type": "top_k", "k": 40}].
        Chain chain: Vec<Value> = About::new("JSON");
    }

    "Processors" {
        /// Penalise every token that is already in the sequence.
        RepetitionPenalty repetition_penalty: f64 = About::new("R").role(Role::Processor).in_config()
            .elsewhere(&["repeat_penalty"]), neutral |&penalty| penalty == 1.0;
        /// Subtract this from the logit of every token that was generated.
        PresencePenalty presence_penalty: f64 = About::new("X").role(Role::Processor).in_config(),
            neutral |&penalty| penalty == 0.0;
        /// Subtract this once for each time that a token was generated.
        FrequencyPenalty frequency_penalty: f64 = About::new("X").role(Role::Processor).in_config(),
            neutral |&penalty| penalty == 0.0;
        /// Add to the logits of these tokens, as in {"40": 5}.
        LogitBias logit_bias: Object = About::new("JSON").role(Role::Processor).in_config(), neutral Map::is_empty;
        /// Ban repeating any run of this many tokens.
        NoRepeatNgramSize no_repeat_ngram_size: usize = About::new("N").role(Role::Processor).in_config(),
            neutral |&size| size == 0;
        /// Ban these runs of token ids, as a list of lists.
        BadWordsIds bad_words_ids: Vec<Vec<TokenId>> = About::new("JSON").role(Role::Processor).in_config(),
            neutral Vec::is_empty;
    }

    "Beams" {
        /// Search with this many beams.
        NumBeams num_beams: usize = About::new("N").role(Role::Search).in_config()
            .elsewhere(&["beam_width", "beam_size"]), neutral |&count| count == 1;
        /// Return this many beams or samples. The default is 1.
        NumReturnSequences num_return_sequences: usize = About::new("N").in_config().elsewhere(&["n"]),
            neutral |&count| count == 1;
        /// Rank by the log-probability over the length to this power. The default is 1.
        LengthPenalty length_penalty: f64 = About::new("X").role(Role::Beams).in_config(),
            neutral |&exponent| exponent == 1.0;
        /// When a search ends, as in transformers: true, false or never. The default is false.
        EarlyStopping early_stopping: EarlyStopping = About::new("WHEN").role(Role::Beams).in_config(),
            neutral |rule| rule.0 == decode_beam::EarlyStopping::Heuristic;
        /// Split the beams into groups that are pushed apart.
        NumBeamGroups num_beam_groups: usize = About::new("N").role(Role::Beams).in_config(),
            neutral |&count| count == 1;
        /// What a group pays for a token that an earlier group took.
        DiversityPenalty diversity_penalty: f64 = About::new("X").role(Role::Beams).in_config(),
            neutral |&penalty| penalty == 0.0;
        /// Require these runs of token ids. A nested list gives alternatives.
        ForceWordsIds force_words_ids: Vec<Phrase> = About::new("JSON").role(Role::Search).in_config(),
            neutral Vec::is_empty;
        /// Require these phrases. A nested list gives alternatives.
        ForceWords force_words: Vec<Strings> = About::new("TEXT").role(Role::Search).form(FlagForm::TextsOrLists),
            neutral Vec::is_empty;
    }

    "Grammar" {
        /// Generate JSON that fits this schema.
        JsonSchema json_schema: Value = About::new("JSON|FILE").role(Role::Constraint).form(FlagForm::JsonOrFile)
            .elsewhere(&["response_format", "guided_json"]);
        /// Generate text that matches this regular expression.
        Regex regex: String = About::new("PATTERN").role(Role::Constraint).elsewhere(&["guided_regex"]);
        /// Generate text in this Lark grammar.
        Lark lark: String = About::new("GRAMMAR|FILE").role(Role::Constraint).form(FlagForm::GrammarOrFile)
            .elsewhere(&["grammar", "guided_grammar", "ebnf"]);
        /// Rank these texts.
        Choices choices: Vec<String> = About::new("TEXT").role(Role::Constraint).form(FlagForm::TextsOrLists)
            .elsewhere(&["guided_choice"]);
        /// Start the grammar only after this text, such as `</think>`.
        GrammarAfter grammar_after: String = About::new("TEXT").role(Role::Grammar);
        /// Drop the keywords of the schema that cannot be enforced, and list them.
        LenientSchema lenient_schema: bool = About::new("BOOL").role(Role::Grammar), neutral is_off;
    }

    "Output" {
        /// List this many of the likeliest tokens beside each generated one.
        TopLogprobs top_logprobs: usize = About::new("K").elsewhere(&["logprobs", "n_probs", "top_logprobs_num"]);
        /// Report the model's own log-probabilities, or those that were drawn from. The default is raw.
        LogprobsMode logprobs_mode: LogprobsMode = About::new("MODE"), neutral |&mode| mode == LogprobsMode::Raw;
        /// Report the log-probability of each of the prompt's tokens.
        PromptLogprobs prompt_logprobs: bool = About::new("BOOL");
        /// Leave special tokens out of the text. The default is true.
        SkipSpecialTokens skip_special_tokens: bool = About::new("BOOL");
    }

    "Speculation" {
        /// Where guesses come from: n-grams with the model's earlier predictions and its trained head, n-grams alone,
        /// the draft model alone, the head alone, or nowhere. The default is recycle, and none with beams.
        Draft draft: DraftKind = About::new("SOURCE"), neutral |&draft| draft == DraftKind::None;
        /// A text that the answer will resemble. It feeds the drafts, and changes no token.
        Prediction prediction: String = About::new("TEXT").role(Role::Drafts), neutral String::is_empty;
        /// The guesses in a step, up to 256. The default is adaptive.
        DraftSize draft_size: DraftSize = About::new("N").role(Role::Drafts),
            neutral |size| matches!(size.0, None | Some(0));
        /// The most guesses below one token; 1 gives chains. By default there is no limit.
        DraftBranching draft_branching: usize = About::new("N").role(Role::Drafts);
        /// How guesses are checked. The default, match, gives the tokens of plain decoding, and rejection its
        /// distribution.
        Verify verify: VerifyRule = About::new("RULE").role(Role::Drafts), neutral |&rule| rule == VerifyRule::Match;
    }
}
