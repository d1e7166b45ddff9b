use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

/// The hub's settings, under the names that Python's `huggingface_hub` reads. Each is checked when it is needed.
#[derive(Clone)]
#[cfg_attr(not(feature = "download"), allow(dead_code, reason = "only downloads need most of them"))]
pub(crate) struct Settings {
    pub(crate) cache: Option<PathBuf>,
    pub(crate) endpoint: String,
    pub(crate) token: Option<String>,
    pub(crate) token_file: Option<PathBuf>,
    pub(crate) offline: bool,
    /// In seconds.
    pub(crate) timeout: String,
    pub(crate) patience: Duration,
    pub(crate) proxies: Proxies,
}

/// The usual proxy variables.
#[derive(Clone)]
#[cfg_attr(not(feature = "download"), allow(dead_code, reason = "only downloads need them"))]
pub(crate) struct Proxies {
    pub(crate) http: Option<String>,
    pub(crate) https: Option<String>,
    pub(crate) all: Option<String>,
    pub(crate) exempt: Option<String>,
}

impl Settings {
    pub(crate) fn new(variable: impl Fn(&str) -> Option<OsString>) -> Self {
        let variable = |name| variable(name).filter(|value| !value.is_empty());
        let text = |name| variable(name).map(|value| value.to_string_lossy().into_owned());
        let is_on = |name| text(name).is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()));
        let user = std::env::home_dir();
        let path = |name| {
            let path = PathBuf::from(variable(name)?);
            Some(path.strip_prefix("~").ok().zip(user.as_ref()).map_or(path.clone(), |(rest, user)| user.join(rest)))
        };
        let caches = path("XDG_CACHE_HOME").or_else(|| Some(user.as_ref()?.join(".cache")));
        let home = path("HF_HOME").or_else(|| Some(caches?.join("huggingface")));
        let in_home = |name| Some(home.as_ref()?.join(name));
        let sends_token = !is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN");
        Self {
            cache: path("HF_HUB_CACHE").or_else(|| path("HUGGINGFACE_HUB_CACHE")).or_else(|| in_home("hub")),
            endpoint: text("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into()),
            token: text("HF_TOKEN").or_else(|| text("HUGGING_FACE_HUB_TOKEN")).filter(|_| sends_token),
            token_file: path("HF_TOKEN_PATH").or_else(|| in_home("token")).filter(|_| sends_token),
            offline: is_on("HF_HUB_OFFLINE") || is_on("TRANSFORMERS_OFFLINE"),
            timeout: text("HF_HUB_DOWNLOAD_TIMEOUT").unwrap_or_else(|| "30".into()),
            patience: Duration::from_secs(20),
            proxies: Proxies {
                http: text("http_proxy").or_else(|| text("HTTP_PROXY")),
                https: text("https_proxy").or_else(|| text("HTTPS_PROXY")),
                all: text("all_proxy").or_else(|| text("ALL_PROXY")),
                exempt: text("no_proxy").or_else(|| text("NO_PROXY")),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(variables: &[(&str, &str)]) -> Settings {
        Settings::new(|name| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.into()))
    }

    #[test]
    fn the_most_specific_cache_variable_wins() {
        let all = [("HF_HUB_CACHE", "/a"), ("HF_HOME", "/b"), ("XDG_CACHE_HOME", "/c")];
        for (skip, cache) in ["/a", "/b/hub", "/c/huggingface/hub"].into_iter().enumerate() {
            assert_eq!(settings(&all[skip..]).cache, Some(cache.into()));
        }
        assert_eq!(settings(&all).token_file, Some("/b/token".into()));
        let in_user = |path| std::env::home_dir().map(|user| user.join(path));
        assert_eq!(settings(&[("HF_HOME", "")]).cache, in_user(".cache/huggingface/hub"));
        assert_eq!(settings(&[("HF_HOME", "~/models")]).cache, in_user("models/hub"));
    }

    #[test]
    fn offline_takes_the_usual_words() {
        for (value, offline) in [("1", true), ("TRUE", true), ("yes", true), ("0", false), ("", false)] {
            assert_eq!(settings(&[("HF_HUB_OFFLINE", value)]).offline, offline, "{value}");
        }
    }
}
