//! When to ask again, and after how long.

use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use ureq::http::HeaderMap;

/// The fewest that are made, however long each attempt takes. `huggingface_hub` makes as many.
const RETRIES: u32 = 5;
/// The first pause and the longest, as parts of the patience: by default 0.1 s and 4 s. Between them it doubles.
const PAUSE_DIVISORS: (u32, u32) = (200, 5);
/// A longer wait, with nothing to show for it, would look like a hang.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// The retries of one request.
pub(super) struct Retries {
    made: u32,
    patience: Duration,
    first_failure: Option<Instant>,
}

impl Retries {
    pub(super) fn new(patience: Duration) -> Self {
        Self { made: 0, patience, first_failure: None }
    }

    /// Pauses for at least as long as the server `asked`. False, at once, if it is time to give up.
    pub(super) fn wait(&mut self, asked: Option<Duration>) -> bool {
        let (first, longest) = (self.patience / PAUSE_DIVISORS.0, self.patience / PAUSE_DIVISORS.1);
        let own = first.saturating_mul(2u32.saturating_pow(self.made)).min(longest).min(LONGEST_WAIT);
        let pause = asked.unwrap_or_default().max(own);
        let has_time = self.first_failure.get_or_insert_with(Instant::now).elapsed() < self.patience;
        if self.made >= RETRIES && !has_time || pause > LONGEST_WAIT {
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
