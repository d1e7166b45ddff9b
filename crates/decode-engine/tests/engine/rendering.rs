//! How often a request's chat goes through the template.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use decode_core::{FnModel, TokenId, Vocabulary};
use decode_engine::{Encoder, Engine};
use decode_text::{Chat, Result};
use serde_json::json;

use crate::{VOCAB_SIZE, chat_engine, request};

struct CountsRenders {
    tokenizer: Arc<dyn Encoder>,
    renders: AtomicUsize,
}

impl Vocabulary for CountsRenders {
    fn vocab_size(&self) -> usize {
        self.tokenizer.vocab_size()
    }

    fn bytes(&self, token: TokenId) -> &[u8] {
        self.tokenizer.bytes(token)
    }
}

impl Encoder for CountsRenders {
    fn encode(&self, text: &str) -> Result<Vec<TokenId>> {
        self.tokenizer.encode_bare(text)
    }

    fn render_chat(&self, chat: &Chat) -> Result<String> {
        self.renders.fetch_add(1, Ordering::Relaxed);
        self.tokenizer.render_chat(chat)
    }
}

#[test]
fn a_chat_is_rendered_once_but_for_the_first_that_has_tools() {
    let encoder =
        Arc::new(CountsRenders { tokenizer: chat_engine().tokenizer().clone(), renders: AtomicUsize::new(0) });
    let mut engine = Engine::new(FnModel::new(VOCAB_SIZE, |_| Ok(vec![0.0; VOCAB_SIZE])), encoder.clone(), &[]);
    for (keys, renders) in [
        (json!({"chat": true}), 1),
        (json!({"chat": true, "split_special_tokens": true}), 1),
        (json!({"tools": [{"name": "rain"}]}), 2),
        (json!({"tools": [{"name": "wind"}]}), 1),
    ] {
        engine.submit(request(&keys)).unwrap();
        assert_eq!(encoder.renders.swap(0, Ordering::Relaxed), renders, "{keys}");
    }
}
