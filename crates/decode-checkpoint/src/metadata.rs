use std::path::Path;
use std::sync::Arc;

use decode_core::TokenId;
use decode_files::{Object, names};
use serde_json::{Map, Value};

use crate::{Result, Tokenizer, gguf};

/// All of a checkpoint but its layers: what it takes to decode with a model that some other library runs.
///
/// The model can be of any architecture, and a folder needs no weights.
#[derive(Clone, Debug)]
pub struct Metadata {
    tokenizer: Arc<Tokenizer>,
    end_tokens: Vec<TokenId>,
    generation_config: Map<String, Value>,
}

/// Where the config of a model with several parts keeps that of the one that writes text.
const TEXT_CONFIGS: [&str; 3] = ["decoder", "generator", "text_config"];

/// The options of transformers' `GenerationConfig` that can change what is generated, separated by spaces.
const GENERATION_KEYS: &str = "\
    max_length max_new_tokens min_length min_new_tokens early_stopping max_time stop_strings do_sample num_beams \
    temperature top_k top_p min_p top_h typical_p epsilon_cutoff eta_cutoff repetition_penalty \
    encoder_repetition_penalty length_penalty no_repeat_ngram_size encoder_no_repeat_ngram_size bad_words_ids \
    renormalize_logits forced_bos_token_id forced_eos_token_id remove_invalid_values \
    exponential_decay_length_penalty suppress_tokens begin_suppress_tokens sequence_bias token_healing guidance_scale \
    watermarking_config num_return_sequences pad_token_id bos_token_id eos_token_id decoder_start_token_id \
    penalty_alpha dola_layers diversity_penalty num_beam_groups constraints force_words_ids";

impl Metadata {
    pub(crate) fn new(
        tokenizer: Tokenizer,
        mut end_tokens: Vec<TokenId>,
        generation_config: Map<String, Value>,
    ) -> Self {
        end_tokens.sort_unstable();
        end_tokens.dedup();
        Self { tokenizer: Arc::new(tokenizer), end_tokens, generation_config }
    }

    /// Reads a folder or a GGUF file.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        if path.is_file() {
            return gguf::read_metadata(path);
        }
        Self::read_folder(path, &Object::read_optional(&path.join(names::CONFIG))?, None)
    }

    /// `vocab_size` is the width of the logits, where it is known better than from `config`.
    pub(crate) fn read_folder(folder: &Path, config: &Object, vocab_size: Option<usize>) -> Result<Self> {
        let tokenizer = Tokenizer::open(folder)?;
        let text_config = TEXT_CONFIGS.iter().find_map(|key| config.object(key).ok().flatten());
        let configs = || text_config.iter().chain([config]);

        let generation_path = folder.join(names::GENERATION_CONFIG);
        let generation = Object::read_optional(&generation_path)?;
        let mut end_tokens = Vec::from_iter(tokenizer.eos());
        for source in configs().chain([&generation]) {
            end_tokens.extend(listed_end_tokens(source)?);
        }
        // Small models often keep a larger one's default id, which they can never produce.
        let stated_size = configs().find_map(|config| config.get::<usize>("vocab_size").ok().flatten());
        if let Some(size) = vocab_size.or(stated_size) {
            end_tokens.retain(|&token| (token as usize) < size);
        }

        let generation_config = match generation_path.exists() {
            true => generation.into_fields(),
            false => configs().flat_map(generation_keys).collect(),
        };
        Ok(Self::new(tokenizer, end_tokens, generation_config))
    }

    /// The tokenizer, with its chat template.
    pub fn tokenizer(&self) -> &Arc<Tokenizer> {
        &self.tokenizer
    }

    /// The ids that end generation, rising.
    ///
    /// For a folder they are every `eos_token_id` of `config.json` and `generation_config.json`, and the tokenizer's
    /// `eos_token`. For a GGUF file they are those of llama.cpp.
    pub fn end_tokens(&self) -> &[TokenId] {
        &self.end_tokens
    }

    /// The model's own defaults for generation, under transformers' names. The values are not checked.
    ///
    /// For a folder this is `generation_config.json`, or else the options of generation in `config.json`. For a GGUF
    /// file it is the `general.sampling` keys, with `do_sample` added if they call for sampling.
    pub fn generation_config(&self) -> &Map<String, Value> {
        &self.generation_config
    }
}

fn generation_keys(config: &Object) -> impl Iterator<Item = (String, Value)> {
    GENERATION_KEYS.split(' ').filter_map(|key| Some((key.to_owned(), config.value(key)?.clone())))
}

/// A negative id is a way to say that there is none.
fn listed_end_tokens(config: &Object) -> Result<Vec<TokenId>> {
    const KEY: &str = "eos_token_id";
    let ids: Vec<i64> = match config.value(KEY) {
        Some(Value::Array(_)) => config.require(KEY)?,
        _ => config.get(KEY)?.into_iter().collect(),
    };
    Ok(ids.into_iter().filter_map(|id| id.try_into().ok()).collect())
}
