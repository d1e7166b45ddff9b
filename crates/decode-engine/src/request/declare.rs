//! The code that is made from the [table](super::table) of keys.

use super::{Key, Keys, Role};

impl Keys {
    /// The first key of `role` that has an effect.
    pub(crate) fn first_of(&self, role: Role) -> Option<Key> {
        Key::of(role).find(|&key| self.has_effect(key))
    }

    /// About how much memory the values take, as JSON or in any form that is made from it.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes.iter().filter(|&(&key, _)| self.is_set(key)).map(|(_, bytes)| bytes).sum()
    }

    /// Unsets the keys for which `keep` does not hold.
    pub(crate) fn retain(&mut self, keep: impl Fn(Key) -> bool) {
        Key::all().filter(|&key| !keep(key)).for_each(|key| self.unset(key));
    }
}

/// Declares `Key`, and `Keys` with an `Option` for each and the methods that reach them by `Key`.
macro_rules! keys {
    ($($group:literal {$(
        $(#[doc = $help:literal])+
        $variant:ident $name:ident: $kind:ty = $about:expr $(, neutral $is_neutral:expr)?;
    )*})*) => {
        /// A key of a [`Request`](crate::Request).
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Key {
            $($($(#[doc = $help])+ $variant,)*)*
        }

        impl Key {
            /// Every key, group by group.
            pub const ALL: &[Self] = &[$($(Self::$variant,)*)*];

            pub(super) fn entry(self) -> &'static super::key::Entry {
                static ENTRIES: &[super::key::Entry] = &[$($(super::key::Entry {
                    name: stringify!($name),
                    group: $group,
                    help: concat!($($help),+),
                    kind: <$kind as super::types::HasKind>::KIND,
                    about: $about,
                },)*)*];
                &ENTRIES[self as usize]
            }
        }

        #[derive(Clone, Debug, Default)]
        pub(crate) struct Keys {
            $($(pub(crate) $name: Option<$kind>,)*)*
            /// By key, about how much memory its value takes.
            pub(super) bytes: std::collections::HashMap<Key, usize>,
        }

        impl Keys {
            /// Gives a key its value, or unsets it if that is null.
            pub(crate) fn set(&mut self, key: Key, value: Value) -> crate::Result<()> {
                self.bytes.insert(key, crate::json::bytes(&value));
                match key {
                    $($(Key::$variant => self.$name = crate::json::typed_key(key.name(), value)?,)*)*
                }
                Ok(())
            }

            pub(crate) fn unset(&mut self, key: Key) {
                match key {
                    $($(Key::$variant => self.$name = None,)*)*
                }
            }

            /// Gives a key the value that it has in `other`.
            pub(crate) fn copy(&mut self, key: Key, other: &Self) {
                self.bytes.extend(other.bytes.get(&key).map(|&bytes| (key, bytes)));
                match key {
                    $($(Key::$variant => self.$name.clone_from(&other.$name),)*)*
                }
            }

            pub(crate) fn is_set(&self, key: Key) -> bool {
                match key {
                    $($(Key::$variant => self.$name.is_some(),)*)*
                }
            }

            /// Whether a key is set, and not to a neutral value.
            pub(crate) fn has_effect(&self, key: Key) -> bool {
                match key {
                    $($(Key::$variant => self.$name.is_some() $(&& !self.$name.as_ref().is_some_and($is_neutral))?,)*)*
                }
            }
        }
    };
}
pub(super) use keys;
