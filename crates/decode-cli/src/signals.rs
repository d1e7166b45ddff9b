//! Ctrl-C, SIGTERM and SIGHUP, put off until the command has come to a good place to stop.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

/// While it waits, the command looks this often for a signal.
pub(crate) const POLL: Duration = Duration::from_millis(100);
/// How long a command that was told to end still waits for a reader or a lock.
const GRACE: Duration = Duration::from_secs(2);

static ARE_CAUGHT: AtomicBool = AtomicBool::new(false);
static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
/// The signal that the command must end by, or 0.
static ENDING: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

/// What Ctrl-C ends.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Interrupt {
    Command,
    Answer,
}

/// A second Ctrl-C that comes before the first is dealt with ends the process at once. The other signals do not, as
/// shells and `timeout` send them twice.
pub(crate) fn catch(interrupt: Interrupt) -> Result<()> {
    ARE_CAUGHT.store(true, Ordering::Relaxed);
    flag::register_conditional_default(SIGINT, INTERRUPTED.clone())?;
    flag::register(SIGINT, INTERRUPTED.clone())?;
    for signal in [Some(SIGTERM), hang_up(), (interrupt == Interrupt::Command).then_some(SIGINT)].into_iter().flatten()
    {
        flag::register_usize(signal, ENDING.clone(), signal as usize)?;
    }
    Ok(())
}

pub(crate) fn are_caught() -> bool {
    ARE_CAUGHT.load(Ordering::Relaxed)
}

pub(crate) fn must_end() -> bool {
    ENDING.load(Ordering::Relaxed) != 0
}

/// Whether the command must end, and has waited long enough for others.
pub(crate) fn is_overdue() -> bool {
    static FIRST_WAIT: OnceLock<Instant> = OnceLock::new();
    must_end() && FIRST_WAIT.get_or_init(Instant::now).elapsed() >= GRACE
}

/// Whether Ctrl-C was pressed since the last call.
pub(crate) fn take_interrupt() -> bool {
    INTERRUPTED.swap(false, Ordering::Relaxed)
}

/// Dies of the signal that came, if one did, so that a shell sees why the command ended.
pub(crate) fn obey() -> Result<()> {
    if must_end() {
        low_level::emulate_default_handler(ENDING.load(Ordering::Relaxed) as c_int)?;
    }
    Ok(())
}

/// SIGHUP, unless `nohup` has told the process to ignore it.
#[cfg(unix)]
#[allow(unsafe_code, reason = "only a call to C reads how a signal is handled")]
fn hang_up() -> Option<c_int> {
    use nix::libc::{SIG_IGN, SIGHUP, sigaction};
    // SAFETY: All zeros are a valid `sigaction`, and with a null action the call only fills in `current`.
    let is_ignored = unsafe {
        let mut current: sigaction = std::mem::zeroed();
        sigaction(SIGHUP, std::ptr::null(), &mut current) == 0 && current.sa_sigaction == SIG_IGN
    };
    (!is_ignored).then_some(SIGHUP)
}

#[cfg(not(unix))]
fn hang_up() -> Option<c_int> {
    None
}
