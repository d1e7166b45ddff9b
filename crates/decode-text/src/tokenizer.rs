use std::borrow::Cow;
use std::fmt;
use std::path::Path;
use std::sync::OnceLock;

use decode_core::{Message, TokenId, TokenTable, Vocabulary};
use decode_files::gguf::Parts;
use serde_json::{Map, Value};

use crate::config::TokenizerConfig;
use crate::pipeline::Pipeline;
use crate::{Chat, ChatTemplate, Encoder, Error, FillTokens, GgufTokenizer, Markers, Result, encoder, template};

/// The part of a tokenizer that depends on its file's format.
pub(crate) trait Splitter: Send + Sync {
    /// Splits a text in which special tokens' names are tokens. `add_special_tokens` adds BOS and the like.
    fn encode(&self, text: &str, add_special_tokens: bool) -> Result<Vec<TokenId>>;

    /// Splits a text in the middle of a sequence: no space is added, and special tokens' names stay text.
    fn continuation(&self, text: &str) -> Option<Vec<TokenId>>;

    /// As [`continuation`](Self::continuation), but the text is normalised, and every marker's name stays text.
    fn plain(&self, text: &str, markers: &Markers) -> Option<Vec<TokenId>>;

    /// The tokens that are looked for by name, rising.
    fn added_tokens(&self) -> Vec<TokenId>;

    /// The token that a chat must begin with.
    fn chat_bos(&self) -> Option<TokenId> {
        None
    }

    /// The tokens for the prefix, the suffix and the middle, where the format has its own way to find them.
    fn fill_parts(&self) -> Option<[TokenId; 3]> {
        None
    }

    /// The token that the file lists under `name`.
    fn token(&self, name: &str) -> Option<TokenId>;

    /// Whether decoding drops the space that begins a sequence.
    fn strips_first_space(&self) -> bool;

    /// The text of `tokens`, where the format has its own rules for that.
    fn decode(&self, _tokens: &[TokenId], _skip_special_tokens: bool) -> Option<String> {
        None
    }
}

/// Turns text and chats into tokens, and as a [`Vocabulary`] turns tokens into bytes. [`Encoder`] has more methods.
pub struct Tokenizer {
    splitter: Box<dyn Splitter>,
    table: TokenTable,
    template: Option<ChatTemplate>,
    markers: OnceLock<Markers>,
    eos: Option<TokenId>,
    /// The text at which transformers would cut a prompt in two, to fill in the middle.
    gap_name: Option<String>,
    /// How many ids the main file lists. Only they count in the fingerprint, which saved files hold.
    listed_ids: usize,
}

impl Tokenizer {
    /// Reads the tokenizer and the chat template of a folder or a GGUF file.
    pub fn open(folder_or_file: impl AsRef<Path>) -> Result<Self> {
        let path = folder_or_file.as_ref();
        if !path.is_file() {
            return Self::read_folder(path);
        }
        let (_, mut header) = Parts::find(path)?;
        Ok(GgufTokenizer::read(&mut header.keys)?.tokenizer)
    }

    fn read_folder(folder: &Path) -> Result<Self> {
        let config = TokenizerConfig::read(folder)?;
        let (pipeline, table) = Pipeline::read(folder, &config)?;
        let named_tokens = config.named_tokens(pipeline.class);
        let (listed_ids, gap_name) = (pipeline.listed_ids, config.gap_name(pipeline.class));
        let templates = template::read(folder, &config.file);
        let mut tokenizer = Self::from_parts(Box::new(pipeline), table, Vec::new(), named_tokens.clone());
        tokenizer.template = templates.map(|template| template.with_tokens(named_tokens));
        Ok(Self { listed_ids, gap_name, ..tokenizer })
    }

    /// `templates` are names, such as `default`, with their sources. `named_tokens` maps `bos_token` to `<s>`.
    pub(crate) fn from_parts(
        splitter: Box<dyn Splitter>,
        table: TokenTable,
        templates: Vec<(String, String)>,
        named_tokens: Map<String, Value>,
    ) -> Self {
        let eos = named_tokens.get("eos_token").and_then(Value::as_str).and_then(|name| splitter.token(name));
        let template = ChatTemplate::from_sources(templates).map(|template| template.with_tokens(named_tokens));
        Self {
            splitter,
            listed_ids: table.vocab_size(),
            table,
            template,
            markers: OnceLock::new(),
            eos,
            gap_name: None,
        }
    }

    /// The tokens of a prompt, with those that the tokenizer adds, such as BOS.
    pub fn encode(&self, text: &str) -> Result<Vec<TokenId>> {
        if let Some(name) = self.gap_name.as_ref().filter(|name| text.contains(name.as_str())) {
            return Err(Error::NamedGap { name: name.clone() });
        }
        self.splitter.encode(text, true)
    }

    /// The tokens of a chat, up to where the assistant's answer starts.
    pub fn encode_chat(&self, messages: &[Message]) -> Result<Vec<TokenId>> {
        self.chat_tokens(&Chat::new(messages))
    }

    /// The token that the files name as `eos_token`.
    pub fn eos(&self) -> Option<TokenId> {
        self.eos
    }
}

impl Encoder for Tokenizer {
    fn encode(&self, text: &str) -> Result<Vec<TokenId>> {
        Tokenizer::encode(self, text)
    }

    fn encode_bare(&self, text: &str) -> Result<Vec<TokenId>> {
        self.splitter.encode(text, false)
    }

    fn encode_plain(&self, text: &str, _: &Markers) -> Option<Vec<TokenId>> {
        self.splitter.plain(text, &self.markers())
    }

    fn added_tokens(&self) -> Vec<TokenId> {
        self.splitter.added_tokens()
    }

    fn markers(&self) -> Cow<'_, Markers> {
        Cow::Borrowed(self.markers.get_or_init(|| Markers::new(self)))
    }

    fn fill_tokens(&self) -> Option<FillTokens> {
        self.splitter.fill_parts().map(|parts| FillTokens::new(self, parts)).or_else(|| FillTokens::by_name(self))
    }

    fn chat_bos(&self) -> Option<TokenId> {
        self.splitter.chat_bos()
    }

    fn chat_template(&self) -> Option<&ChatTemplate> {
        self.template.as_ref()
    }

    fn decode(&self, tokens: &[TokenId], skip_special_tokens: bool) -> String {
        let own = self.splitter.decode(tokens, skip_special_tokens);
        own.unwrap_or_else(|| encoder::spell(self, tokens, skip_special_tokens))
    }

    fn token_id(&self, name: &str) -> Option<TokenId> {
        self.splitter.token(name)
    }
}

impl Vocabulary for Tokenizer {
    fn vocab_size(&self) -> usize {
        self.table.vocab_size()
    }

    fn bytes(&self, token: TokenId) -> &[u8] {
        self.table.bytes(token)
    }

    fn is_special(&self, token: TokenId) -> bool {
        self.table.is_special(token)
    }

    fn tokenize(&self, text: &str) -> Option<Vec<TokenId>> {
        let tokens = self.splitter.continuation(text)?;
        let exact = tokens.iter().flat_map(|&token| self.bytes(token)).eq(text.as_bytes());
        (exact && !tokens.iter().any(|&token| self.is_special(token))).then_some(tokens)
    }

    fn strips_leading_space(&self) -> bool {
        self.splitter.strips_first_space()
    }

    fn fingerprint(&self) -> u64 {
        (0..self.listed_ids as TokenId).map(|token| self.bytes(token)).collect::<TokenTable>().fingerprint()
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tokenizer").field("vocab_size", &self.vocab_size()).finish_non_exhaustive()
    }
}
