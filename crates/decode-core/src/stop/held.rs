use std::ops::Range;

/// Text that is held back because it may turn out to start a stop string.
#[derive(Clone, Debug, Default)]
pub(super) struct Held {
    pub(super) text: String,
    /// The parts that are names of special tokens. Stop strings can match them, but they are never released.
    hidden: Vec<Range<usize>>,
}

impl Held {
    pub(super) fn push_hidden(&mut self, name: &str) {
        self.hidden.push(self.text.len()..self.text.len() + name.len());
        self.text.push_str(name);
    }

    /// The first of `stops` to be completed, as its start in the text and its index. The longest wins a tie.
    pub(super) fn first_stop(&self, stops: &[String]) -> Option<(usize, usize)> {
        let found = stops.iter().enumerate().filter_map(|(index, stop)| {
            let start = self.text.find(stop.as_str())?;
            Some((start + stop.len(), start, index))
        });
        found.min().map(|(_, start, index)| (start, index))
    }

    /// Where the longest tail that begins one of `stops` starts.
    pub(super) fn possible_stop(&self, stops: &[String]) -> usize {
        let begins_a_stop = |&start: &usize| stops.iter().any(|stop| stop.starts_with(&self.text[start..]));
        self.text.char_indices().map(|(start, _)| start).find(begins_a_stop).unwrap_or(self.text.len())
    }

    /// Moves the first `len` bytes to `out`, less what is hidden.
    pub(super) fn release(&mut self, len: usize, out: &mut String) {
        let mut shown_from = 0;
        for name in &mut self.hidden {
            out.push_str(&self.text[shown_from..name.start.min(len)]);
            shown_from = name.end.min(len);
            *name = name.start.saturating_sub(len)..name.end.saturating_sub(len);
        }
        out.push_str(&self.text[shown_from..len]);
        self.hidden.retain(|name| !name.is_empty());
        self.text.drain(..len);
    }
}
