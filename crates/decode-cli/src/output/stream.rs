//! Writing that a reader who has stalled cannot keep from ending.

use std::io::{self, Write};

/// Standard output or standard error. A write fails once it has kept a signal waiting for too long.
pub(super) struct Stream<S>(pub(super) S);

#[cfg(unix)]
impl<S: std::os::fd::AsFd> Write for Stream<S> {
    fn write(&mut self, mut bytes: &[u8]) -> io::Result<usize> {
        use nix::poll::{PollFd, PollFlags, poll};

        use crate::signals;

        if signals::are_caught() {
            let wait = signals::POLL.as_millis() as u16;
            while poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLOUT)], wait)? == 0 {
                if signals::is_overdue() {
                    return Err(io::ErrorKind::TimedOut.into());
                }
            }
            // A pipe that is ready takes this much without blocking.
            bytes = &bytes[..bytes.len().min(nix::libc::PIPE_BUF)];
        }
        Ok(nix::unistd::write(&self.0, bytes)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(not(unix))]
impl<S: Write> Write for Stream<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
