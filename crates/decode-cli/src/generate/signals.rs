//! Ctrl-C and SIGTERM, put off until the command has come to a good place to stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

/// The signals that have come and have not been dealt with. The default catches none.
#[derive(Default)]
pub(super) struct Signals {
    interrupted: Arc<AtomicBool>,
    terminated: Arc<AtomicBool>,
}

impl Signals {
    /// A second signal that comes before the first is dealt with ends the process at once.
    pub(super) fn catch() -> Result<Self> {
        let signals = Self::default();
        for (signal, has_come) in [(SIGINT, &signals.interrupted), (SIGTERM, &signals.terminated)] {
            flag::register_conditional_default(signal, has_come.clone())?;
            flag::register(signal, has_come.clone())?;
        }
        Ok(signals)
    }

    pub(super) fn has_any(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed) || self.is_terminated()
    }

    pub(super) fn is_terminated(&self) -> bool {
        self.terminated.load(Ordering::Relaxed)
    }

    /// Whether Ctrl-C was pressed since the last call.
    pub(super) fn take_interrupt(&self) -> bool {
        self.interrupted.swap(false, Ordering::Relaxed)
    }

    /// Dies of the signal that came, if one did, so that a shell sees why the command ended.
    pub(super) fn obey(&self) -> Result<()> {
        if self.has_any() {
            low_level::emulate_default_handler(if self.is_terminated() { SIGTERM } else { SIGINT })?;
        }
        Ok(())
    }
}
