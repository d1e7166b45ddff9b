//! API keys, and the scopes that keep their holders apart.

use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::Error;
use crate::fault::{Fault, Result};

/// Only a key's hash is kept. Hashes have one length, so comparing them takes one time.
type Hash = [u8; 32];

#[derive(Clone, Default)]
pub(crate) struct ApiKeys(Vec<Hash>);

/// Who asks: the place and the hash of their key, unless the server has no keys.
#[derive(Clone, Copy)]
pub(crate) struct Caller(Option<(usize, Hash)>);

impl ApiKeys {
    pub(crate) fn add(&mut self, key: &str) -> std::result::Result<(), Error> {
        if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::BadKey);
        }
        self.0.push(Sha256::digest(key).into());
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn identify(&self, headers: &HeaderMap) -> Result<Caller> {
        if self.is_empty() {
            return Ok(Caller(None));
        }
        let header = |name: &str| headers.get(name)?.to_str().ok();
        let credentials = header(AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
        let bearer = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, key)| key);
        let mut found = None;
        for given in [header("x-api-key"), bearer].into_iter().flatten() {
            let given = Sha256::digest(given.trim());
            for (index, key) in self.0.iter().enumerate() {
                if key.ct_eq(&given).into() {
                    found = Some(Caller(Some((index, *key))));
                }
            }
        }
        let advice = "the API key is missing or wrong; send it as `Authorization: Bearer KEY` or `x-api-key: KEY`";
        found.ok_or_else(|| Fault::new(StatusCode::UNAUTHORIZED, "invalid_api_key", advice))
    }
}

impl Caller {
    pub(super) fn number(&self) -> Option<usize> {
        self.0.map(|(index, _)| index + 1)
    }

    /// The engine's name for this caller's requests with this salt. It is the same in every process, so saved drafts
    /// stay their key's. It is a hash that only the key gives, so no salt can aim at another key's scope.
    pub(crate) fn scope(&self, salt: Option<&str>) -> Option<String> {
        if self.0.is_none() && salt.is_none() {
            return None;
        }
        let key = self.0.map(|(_, hash)| hash).unwrap_or_default();
        let hasher = Sha256::new().chain_update(key).chain_update([u8::from(salt.is_some())]);
        Some(format!("{:x}", hasher.chain_update(salt.unwrap_or_default()).finalize()))
    }
}
