//! Keeps web pages from using the server through their visitor's browser.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_REQUEST_HEADERS, ACCESS_CONTROL_REQUEST_METHOD, HOST, ORIGIN, VARY,
};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};

use crate::Error;
use crate::fault::Fault;

const ANY_ORIGIN: &str = "*";

/// The hosts and origins that are allowed beside this machine's own.
#[derive(Clone, Default)]
pub(crate) struct Sites {
    hosts: Vec<String>,
    origins: Vec<String>,
}

impl Sites {
    pub(crate) fn allow_host(&mut self, host: &str) -> Result<(), Error> {
        let name = host_of(host).filter(|name| name.eq_ignore_ascii_case(host));
        self.hosts.push(name.ok_or_else(|| Error::BadHost { host: host.into() })?);
        Ok(())
    }

    pub(crate) fn allow_origin(&mut self, origin: &str) -> Result<(), Error> {
        let trimmed = origin.strip_suffix('/').unwrap_or(origin);
        if trimmed != ANY_ORIGIN && host_of_origin(trimmed).is_none_or(|host| host.contains('*')) {
            return Err(Error::BadOrigin { origin: origin.into() });
        }
        self.origins.push(trimmed.into());
        Ok(())
    }

    /// A foreign `Origin` is a page that posts to us. A foreign `Host` is one that has pointed its own name at loopback.
    pub(super) fn check(&self, headers: &HeaderMap) -> Result<(), Fault> {
        let refusal = |code, header| {
            let message = format!("the {header} header names another site, which this server was not told to allow");
            Err(Fault::new(StatusCode::FORBIDDEN, code, message))
        };
        for host in headers.get_all(HOST) {
            let host = host.to_str().ok().and_then(host_of);
            if !host.is_some_and(|host| is_local(&host) || self.hosts.contains(&host)) {
                return refusal("foreign_host", "Host");
            }
        }
        for origin in headers.get_all(ORIGIN) {
            let host = origin.to_str().ok().and_then(host_of_origin);
            if !host.is_some_and(|host| is_local(&host)) && !self.allows(origin) {
                return refusal("foreign_origin", "Origin");
            }
        }
        Ok(())
    }

    /// The headers that let a page read the answer, if its origin was allowed.
    pub(super) fn cors_headers(&self, request: &Request) -> HeaderMap {
        let mut cors = HeaderMap::new();
        let Some(origin) = request.headers().get(ORIGIN).filter(|origin| self.allows(origin)) else { return cors };
        cors.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
        cors.insert(ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("*"));
        cors.insert(VARY, ORIGIN.into());
        if is_preflight(request) {
            cors.insert(ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST"));
            if let Some(headers) = request.headers().get(ACCESS_CONTROL_REQUEST_HEADERS) {
                cors.insert(ACCESS_CONTROL_ALLOW_HEADERS, headers.clone());
            }
        }
        cors
    }

    fn allows(&self, origin: &HeaderValue) -> bool {
        let matches = |allowed: &String| allowed.as_bytes().eq_ignore_ascii_case(origin.as_bytes());
        self.origins.iter().any(|allowed| allowed == ANY_ORIGIN || matches(allowed))
    }
}

pub(super) fn is_preflight(request: &Request) -> bool {
    request.method() == Method::OPTIONS && request.headers().contains_key(ACCESS_CONTROL_REQUEST_METHOD)
}

/// The name in `host:port`, in lower case.
fn host_of(authority: &str) -> Option<String> {
    let parsed: Authority = authority.parse().ok().filter(|_| !authority.contains('@'))?;
    Some(parsed.host().to_ascii_lowercase())
}

fn host_of_origin(origin: &str) -> Option<String> {
    host_of(origin.split_once("://")?.1)
}

fn is_local(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.to_canonical().is_loopback())
}
