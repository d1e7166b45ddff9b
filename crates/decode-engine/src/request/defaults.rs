//! Which defaults give way to a request's own keys.

use super::rules::Conflict;
use super::{Key, Keys, Role};

impl Keys {
    /// Takes from `defaults` each key that is neither set nor contradicted here. Defaults that conflict by themselves
    /// are kept, so that the request is refused and no setting is lost in silence.
    pub(crate) fn take_defaults(&mut self, defaults: &Self) {
        Merge::new(self, defaults).settle();
    }
}

struct Merge<'k> {
    keys: &'k mut Keys,
    defaults: &'k Keys,
    own: Vec<Key>,
    /// The conflicts among the defaults alone.
    inherent: Vec<Conflict>,
}

impl<'k> Merge<'k> {
    fn new(keys: &'k mut Keys, defaults: &'k Keys) -> Self {
        let own: Vec<_> = Key::all().filter(|&key| keys.is_set(key)).collect();
        let has_prompt = keys.first_of(Role::Prompt).is_some();
        for key in Key::all().filter(|key| !own.contains(key)) {
            if !(has_prompt && key.role() == Role::Prompt) {
                keys.copy(key, defaults);
            }
        }
        Self { keys, defaults, own, inherent: defaults.conflicts() }
    }

    /// Dropping one default may leave another with no effect, so this goes on until nothing changes.
    fn settle(mut self) {
        while self.drop_causes() || self.drop_default() || self.drop_sampling() {}
    }

    /// Drops the defaults that stand in the way of one of the request's own keys, if that is enough to clear it.
    fn drop_causes(&mut self) -> bool {
        let conflicts = self.keys.conflicts();
        for &key in &self.own {
            let causes = conflicts.iter().filter(|conflict| conflict.key == key).flat_map(|conflict| &conflict.causes);
            // Without its prompt, the request would only fail in a way that is harder to understand.
            let may_go = |cause: &Key| self.is_default(*cause) && cause.role() != Role::Prompt;
            let causes: Vec<_> = causes.copied().filter(may_go).collect();
            if causes.is_empty() {
                continue;
            }
            self.keys.retain(|key| !causes.contains(&key));
            if self.keys.conflicts().iter().all(|conflict| conflict.key != key) {
                return true;
            }
            causes.iter().for_each(|&cause| self.keys.copy(cause, self.defaults));
        }
        false
    }

    /// Drops a default that the request's own keys leave with no effect.
    fn drop_default(&mut self) -> bool {
        let gives_way = |conflict: &Conflict| {
            let is_contradicted = conflict.causes.iter().any(|cause| self.own.contains(cause));
            let is_excused = is_contradicted || conflict.key.role() == Role::Grammar;
            self.is_default(conflict.key) && (is_excused || !self.inherent.contains(conflict))
        };
        let Some(conflict) = self.keys.conflicts().into_iter().find(gives_way) else { return false };
        self.keys.unset(conflict.key);
        true
    }

    /// Within one request a sampling key outweighs `do_sample: false`, but a default does not.
    fn drop_sampling(&mut self) -> bool {
        let is_greedy = self.own.contains(&Key::DoSample) && self.keys.do_sample == Some(false);
        if !is_greedy || self.keys.wants_beams() {
            return false;
        }
        let samples = |key: &Key| self.is_default(*key) && (key.is_for_sampling() || *key == Key::Chain);
        let Some(key) = Key::all().find(samples) else { return false };
        self.keys.unset(key);
        true
    }

    fn is_default(&self, key: Key) -> bool {
        self.keys.is_set(key) && !self.own.contains(&key)
    }
}
