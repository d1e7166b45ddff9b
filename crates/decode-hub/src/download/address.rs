//! Web addresses: where they lead, which proxy serves them, and how errors show them.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::Proxy;
use url::Url;

use crate::settings::Proxies;
use crate::{Error, Result};

pub(super) fn failed(url: &str, cause: impl ToString) -> Error {
    let cause = cause.to_string();
    let cause = credentials(url).map_or_else(|| cause.clone(), |secret| cause.replace(secret, ""));
    Error::Download { url: public(url), cause }
}

/// An address without its user and password.
pub(super) fn public(url: &str) -> String {
    credentials(url).map_or_else(|| url.to_owned(), |secret| url.replacen(secret, "", 1))
}

/// All up to the last `@`, which also covers a password that is not escaped, in a text that no URL parser takes.
fn credentials(url: &str) -> Option<&str> {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    Some(&rest[..=rest.rfind('@')?])
}

pub(super) fn parse(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()))
}

/// A name as one part of an address's path.
pub(super) fn escaped(name: &str) -> String {
    // Some servers read a `+` as a space, so only what no server changes is left as it is.
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(name, ESCAPED).to_string()
}

/// Where a redirect from `base` leads, unless that gives up encryption.
pub(super) fn resolve(base: &Url, location: &str) -> Option<Url> {
    base.join(location).ok().filter(|target| ["https", base.scheme()].contains(&target.scheme()))
}

/// The proxy for an address: the one for its scheme, or else the one for all.
pub(super) fn proxy(proxies: &Proxies, url: &Url) -> Result<Option<Proxy>> {
    let own = if url.scheme() == "https" { ("https_proxy", &proxies.https) } else { ("http_proxy", &proxies.http) };
    let (name, address) = if own.1.is_some() { own } else { ("all_proxy", &proxies.all) };
    let mut exemptions = proxies.exempt.iter().flat_map(|list| list.split([',', ' ']));
    let Some(address) = address.as_ref().filter(|_| !exemptions.any(|entry| exempts(entry, url))) else {
        return Ok(None);
    };
    let expected = "the URL of an HTTP or SOCKS proxy";
    Proxy::new(address.trim()).map(Some).map_err(|_| Error::BadSetting { name, value: public(address), expected })
}

/// Whether an entry of `no_proxy` names the host, a domain above it, or the host with its port.
fn exempts(entry: &str, url: &Url) -> bool {
    let (entry, host) = (entry.to_lowercase(), url.host_str().unwrap_or_default());
    if let Some(start) = entry.strip_suffix('*') {
        return host.starts_with(start);
    }
    let port = url.port_or_known_default().unwrap_or_default();
    let domain = entry.strip_suffix(&format!(":{port}")).unwrap_or(&entry).trim_start_matches(['*', '.']);
    let is_host = host.trim_matches(['[', ']']) == domain.trim_matches(['[', ']']);
    !domain.is_empty() && (is_host || host.ends_with(&format!(".{domain}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redirects_resolve_and_stay_encrypted() {
        let from = |location| resolve(&parse("https://hub.invalid/a/b?c=/d").unwrap(), location).map(String::from);
        assert_eq!(from("/e?f").unwrap(), "https://hub.invalid/e?f");
        assert_eq!(from("e").unwrap(), "https://hub.invalid/a/e");
        assert_eq!(from("//cdn.invalid/e").unwrap(), "https://cdn.invalid/e");
        assert_eq!(from("https://cdn.invalid/e").unwrap(), "https://cdn.invalid/e");
        assert_eq!(from("http://cdn.invalid/e"), None);
    }

    #[test]
    fn the_schemes_own_proxy_wins_unless_the_host_is_exempt() {
        let host = |url, exempt: &str| {
            let (http, all) = (Some("plain.invalid:1".into()), Some("socks5://socks.invalid".into()));
            let proxies = Proxies { http, https: None, all, exempt: Some(exempt.into()) };
            proxy(&proxies, &parse(url).unwrap()).unwrap().map(|proxy| proxy.host().to_owned())
        };
        assert_eq!(host("http://a.hub.invalid", "b.invalid,, hub.invalid:81").unwrap(), "plain.invalid");
        assert_eq!(host("https://a.hub.invalid", "ub.invalid").unwrap(), "socks.invalid");
        for exempt in ["*", "x, A.hub.invalid", "hub.invalid", ".hub.invalid", "*.hub.invalid", "hub.invalid:443"] {
            assert_eq!(host("https://a.hub.invalid", exempt), None, "{exempt}");
        }
    }
}
