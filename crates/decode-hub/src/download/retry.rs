//! When to ask again, and after how long.

use std::time::Duration;

use chrono::{DateTime, Utc};
use ureq::http::HeaderMap;

/// As many as `huggingface_hub` makes.
const RETRIES: u32 = 5;
/// It doubles each time, so a server that never recovers costs about 3 s.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// A longer wait, with nothing to show for it, would look like a hang.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// The retries that one request has left.
pub(super) struct Retries {
    made: u32,
}

impl Retries {
    pub(super) fn new() -> Self {
        Self { made: 0 }
    }

    /// Pauses for at least as long as the server `asked`. False, at once, if it is time to give up.
    pub(super) fn wait(&mut self, asked: Option<Duration>) -> bool {
        let pause = asked.unwrap_or_default().max(FIRST_PAUSE * (1 << self.made));
        if self.made == RETRIES || pause > LONGEST_WAIT {
            return false;
        }
        self.made += 1;
        std::thread::sleep(pause);
        true
    }
}

pub(super) fn is_passing(status: u16) -> bool {
    matches!(status, 408 | 429 | 500 | 502..=504)
}

/// The wait that an answer asks for: `Retry-After` in seconds or as a date, or the hub's own `RateLimit`.
pub(super) fn asked_wait(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok().map(str::trim);
    let seconds = |text: &str| text.parse().ok().map(Duration::from_secs);
    if let Some(after) = text("retry-after") {
        return seconds(after)
            .or_else(|| (DateTime::parse_from_rfc2822(after).ok()?.to_utc() - Utc::now()).to_std().ok());
    }
    let limit: Vec<_> = text("ratelimit")?.split(';').map(str::trim).collect();
    limit.iter().find_map(|field| seconds(field.strip_prefix("t=")?)).filter(|_| limit.contains(&"r=0"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_read_in_each_form() {
        let seconds = |name: &str, value: &str| {
            let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
            asked_wait(&headers).map(|wait| wait.as_secs())
        };
        assert_eq!(seconds("retry-after", "7"), Some(7));
        assert!(seconds("retry-after", "Fri, 31 Dec 9999 23:59:59 GMT").unwrap() > 1 << 30);
        assert_eq!(seconds("retry-after", "Thu, 01 Jan 1970 00:00:00 GMT"), None);
        assert_eq!(seconds("ratelimit", "\"resolvers\";r=0;t=55"), Some(55));
        assert_eq!(seconds("ratelimit", "\"resolvers\";r=9;t=55"), None);
    }
}
