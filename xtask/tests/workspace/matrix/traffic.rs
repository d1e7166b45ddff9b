//! What reaches a wgpu device, as wgpu's own log tells it.

use std::sync::{Mutex, Once};

use log::{LevelFilter, Log, Metadata, Record};

static SEEN: Mutex<Traffic> = Mutex::new(Traffic { launches: 0, readbacks: 0, bytes: 0 });

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Traffic {
    /// Dispatches, those of a replayed graph included.
    pub(crate) launches: usize,
    /// Buffers mapped for the host to read.
    pub(crate) readbacks: usize,
    /// Bytes copied between buffers, which is how they get into those.
    pub(crate) bytes: usize,
}

struct Counter;

impl Log for Counter {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("wgpu_core")
    }

    fn log(&self, record: &Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let (line, mut seen) = (record.args().to_string(), SEEN.lock().unwrap());
        if line.starts_with("ComputePass::dispatch") {
            seen.launches += 1;
        } else if line.starts_with("Buffer::map_async") {
            seen.readbacks += 1;
        } else if line.starts_with("CommandEncoder::copy_buffer_to_buffer") {
            // It ends in `Some(123)bytes`.
            let size = line.rsplit(' ').next().unwrap().trim_matches(|letter: char| !letter.is_ascii_digit());
            seen.bytes += size.parse::<usize>().unwrap();
        }
    }

    fn flush(&self) {}
}

impl Traffic {
    /// The traffic of the whole process since the last call. Work is logged when it is submitted, so it must have been
    /// waited for.
    pub(crate) fn take() -> Self {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(|| {
            log::set_logger(&Counter).unwrap();
            log::set_max_level(LevelFilter::Trace);
        });
        std::mem::take(&mut SEEN.lock().unwrap())
    }

    /// The traffic of `work` alone.
    pub(crate) fn of(device: &burn::tensor::Device, work: impl FnOnce()) -> Self {
        device.sync().unwrap();
        Self::take();
        work();
        device.sync().unwrap();
        Self::take()
    }
}
