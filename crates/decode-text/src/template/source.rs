//! Readies a template's source for MiniJinja, whose parser and compiler trust it.

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;

use super::limits::WEIGH;

/// Five times the longest template that llama.cpp ships.
const MAX_BYTES: usize = 1 << 20;
/// Each link of a chain such as `a + b + c`, and each `elif`, is a level of recursion.
const MAX_CHAIN: usize = 256;
const MAX_NESTING: usize = 32;
/// An error quotes this many characters of an unknown name.
const QUOTED_CHARACTERS: usize = 60;

const CHATML: &str = "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content }}<|im_end|>\n{% endfor %}\
    {% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

const MISTRAL_V7_TEKKEN: &str = "{{ bos_token }}{% for turn in messages %}\
    {% if turn.role == 'system' %}[SYSTEM_PROMPT]{{ turn.content }}[/SYSTEM_PROMPT]\
    {% elif turn.role == 'user' %}[INST]{{ turn.content }}[/INST]\
    {% else %}{{ turn.content }}</s>{% endif %}{% endfor %}";

pub(super) fn syntax() -> SyntaxConfig {
    SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build().expect("the delimiters are the default ones")
}

/// The Jinja that `template` stands for. GGUF files can hold the name of one of llama.cpp's formats in its place.
pub(super) fn resolve(template: &str) -> Result<&str, String> {
    match template.trim() {
        "chatml" => Ok(CHATML),
        "mistral-v7-tekken" => Ok(MISTRAL_V7_TEKKEN),
        name if !name.contains("{{") && !name.contains("{%") => Err(format!(
            "it is `{}`, which is not Jinja, and the only formats known by name are chatml and mistral-v7-tekken",
            name.chars().take(QUOTED_CHARACTERS).collect::<String>()
        )),
        _ => Ok(template),
    }
}

/// The source as MiniJinja must see it, unless compiling it could overflow the stack.
pub(super) fn prepare(source: &str) -> Result<String, String> {
    if source.len() > MAX_BYTES {
        return Err(format!("it has {} bytes, and the limit is {MAX_BYTES}", source.len()));
    }
    // Jinja2 reads every kind of line ending as a line feed.
    let source = source.replace("\r\n", "\n").replace('\r', "\n");
    let (mut prepared, mut copied) = (String::with_capacity(source.len()), 0);
    let (mut depth, mut previous) = (Depth::default(), Token::BlockEnd);
    for token in tokenize(&source, false, syntax()) {
        let (token, span) = token.map_err(|error| error.to_string())?;
        depth.add(&previous, &token).map_err(|problem| format!("{problem} (line {})", span.start_line))?;
        if let Some(replacement) = replacement(&previous, &token) {
            prepared.extend([&source[copied..span.start_offset as usize], &replacement]);
            copied = span.end_offset as usize;
        }
        previous = token;
    }
    Ok(prepared + &source[copied..])
}

fn replacement(previous: &Token<'_>, token: &Token<'_>) -> Option<String> {
    match (previous, token) {
        // transformers' `generation` blocks mark text for training. They render as their body, in a scope of its own.
        (Token::BlockStart, Token::Ident("generation")) => Some("with".into()),
        (Token::BlockStart, Token::Ident("endgeneration")) => Some("endwith".into()),
        // The compiler would work out a product of constants, such as a list repeated, with no limit.
        (Token::Int(_) | Token::Int128(_) | Token::BracketClose | Token::ParenClose, Token::Mul) => {
            Some(format!("|{WEIGH}*"))
        }
        _ => None,
    }
}

/// Upper bounds on how deep the syntax tree is at one place.
#[derive(Default)]
struct Depth {
    /// The operators of the current tag.
    operators: usize,
    brackets: usize,
    /// For each open block, its `elif`s so far.
    blocks: Vec<usize>,
}

impl Depth {
    fn add(&mut self, previous: &Token<'_>, token: &Token<'_>) -> Result<(), String> {
        use Token::*;
        match (previous, token) {
            (BlockStart, Ident("if" | "for")) => self.blocks.push(0),
            (BlockStart, Ident("elif")) => self.blocks.last_mut().into_iter().for_each(|elifs| *elifs += 1),
            (BlockStart, Ident("endif" | "endfor")) => drop(self.blocks.pop()),
            (_, BlockStart | VariableStart) => (self.operators, self.brackets) = (0, 0),
            (_, BracketOpen | ParenOpen | BraceOpen) => {
                self.brackets += 1;
                // An item of a literal is no link of a chain, while a call or an index is.
                self.operators += usize::from(!matches!(previous, Comma | Colon));
            }
            (_, BracketClose | ParenClose | BraceClose) => self.brackets = self.brackets.saturating_sub(1),
            (_, Ident("and" | "or" | "not" | "if" | "in" | "is")) => self.operators += 1,
            (_, Plus | Minus | Mul | Div | FloorDiv | Pow | Mod | Dot | Tilde | Pipe) => self.operators += 1,
            _ => {}
        }
        if self.operators + self.blocks.iter().sum::<usize>() > MAX_CHAIN {
            return Err(format!("it chains more than {MAX_CHAIN} operators and `elif`s"));
        }
        if self.brackets.max(self.blocks.len()) > MAX_NESTING {
            return Err(format!("it nests more than {MAX_NESTING} brackets or blocks"));
        }
        Ok(())
    }
}
