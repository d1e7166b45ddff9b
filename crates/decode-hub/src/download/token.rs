//! The access token.

use decode_files::read_text;
use ureq::http::HeaderValue;

use crate::settings::Settings;
use crate::{Error, Result};

pub(super) struct Token {
    pub(super) header: HeaderValue,
    /// Where a user would change it.
    pub(super) origin: String,
}

impl Token {
    /// The token that is set, or else the one in the token file. An empty one is none.
    pub(super) fn read(settings: &Settings) -> Result<Option<Self>> {
        let (text, name, origin) = match (&settings.token, &settings.token_file) {
            (Some(text), _) => (text.clone(), "HF_TOKEN", "HF_TOKEN".to_owned()),
            (None, Some(file)) => (read_text(file).unwrap_or_default(), "the token file", file.display().to_string()),
            (None, None) => return Ok(None),
        };
        if text.trim().is_empty() {
            return Ok(None);
        }
        let mut header = HeaderValue::try_from(format!("Bearer {}", text.trim())).map_err(|_| Error::BadSetting {
            name,
            value: "(hidden)".into(),
            expected: "one line of plain text",
        })?;
        header.set_sensitive(true);
        Ok(Some(Self { header, origin }))
    }
}
