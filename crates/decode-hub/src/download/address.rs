//! Web addresses: where they lead, which proxy serves them, and how errors show them.

use ureq::Proxy;
use ureq::http::Uri;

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

/// All up to the last `@`, which also covers a password that is not escaped as it should be.
fn credentials(url: &str) -> Option<&str> {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    Some(&rest[..=rest.rfind('@')?])
}

/// The scheme, host and port of a web address.
pub(super) fn origin(url: &str) -> Option<String> {
    let uri: Uri = url.parse().ok()?;
    let scheme = uri.scheme_str().filter(|scheme| ["http", "https"].contains(scheme))?;
    Some(format!("{scheme}://{}", uri.authority()?))
}

/// Where a redirect from `base` leads, unless that gives up encryption.
pub(super) fn resolve(base: &str, location: &str) -> Option<String> {
    let target = if origin(location).is_some() {
        location.to_owned()
    } else if location.starts_with("//") {
        format!("{}:{location}", base.split_once(':')?.0)
    } else if location.starts_with('/') {
        origin(base)? + location
    } else {
        format!("{}/{location}", base.split('?').next()?.rsplit_once('/')?.0)
    };
    (target.starts_with("https:") || !base.starts_with("https:")).then_some(target)
}

/// The proxy for an address: the one for its scheme, or else the one for all.
pub(super) fn proxy(proxies: &Proxies, url: &str) -> Result<Option<Proxy>> {
    let uri: Uri = url.parse().map_err(|error| failed(url, error))?;
    let own =
        if uri.scheme_str() == Some("https") { ("https_proxy", &proxies.https) } else { ("http_proxy", &proxies.http) };
    let (name, address) = if own.1.is_some() { own } else { ("all_proxy", &proxies.all) };
    let mut exemptions = proxies.exempt.iter().flat_map(|list| list.split([',', ' ']));
    let Some(address) = address.as_ref().filter(|_| !exemptions.any(|entry| exempts(entry, &uri))) else {
        return Ok(None);
    };
    let expected = "the URL of an HTTP or SOCKS proxy";
    Proxy::new(address.trim()).map(Some).map_err(|_| Error::BadSetting { name, value: public(address), expected })
}

/// Whether an entry of `no_proxy` names the host, a domain above it, or the host with its port.
fn exempts(entry: &str, uri: &Uri) -> bool {
    let (entry, host) = (entry.to_lowercase(), uri.host().unwrap_or_default().to_lowercase());
    if let Some(start) = entry.strip_suffix('*') {
        return host.starts_with(start);
    }
    let port = uri.port_u16().unwrap_or(if uri.scheme_str() == Some("https") { 443 } else { 80 });
    let domain = entry.strip_suffix(&format!(":{port}")).unwrap_or(&entry).trim_start_matches(['*', '.']);
    let is_host = host.trim_matches(['[', ']']) == domain.trim_matches(['[', ']']);
    !domain.is_empty() && (is_host || host.ends_with(&format!(".{domain}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redirects_resolve_and_stay_encrypted() {
        let from = |location| resolve("https://hub.invalid/a/b?c=/d", location);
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
            proxy(&proxies, url).unwrap().map(|proxy| proxy.host().to_owned())
        };
        assert_eq!(host("http://a.hub.invalid", "b.invalid,, hub.invalid:81").unwrap(), "plain.invalid");
        assert_eq!(host("https://a.hub.invalid", "ub.invalid").unwrap(), "socks.invalid");
        for exempt in ["*", "x, A.hub.invalid", "hub.invalid", ".hub.invalid", "*.hub.invalid", "hub.invalid:443"] {
            assert_eq!(host("https://a.hub.invalid", exempt), None, "{exempt}");
        }
    }
}
