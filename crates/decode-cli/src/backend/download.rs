use std::path::Path;

use anyhow::Result;
use decode_checkpoint::{Checkpoint, Loader};
use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};

use crate::output::{note, printable};

/// Opens a checkpoint, showing a bar for each download, or a line where standard error is not a terminal.
pub(super) fn open(name: &Path) -> Result<Checkpoint> {
    let style = ProgressStyle::with_template("{msg} [{wide_bar}] {bytes}/{total_bytes} {bytes_per_sec}, {eta} left")?;
    let bar = ProgressBar::no_length().with_style(style.progress_chars("=> ")).with_finish(ProgressFinish::AndClear);
    let loader = Loader::new().progress(move |progress| {
        let message = format!("Fetching {}", printable(&progress.file));
        if bar.message() != message {
            if bar.is_hidden() {
                note(progress.total.map_or(message.clone(), |total| format!("{message} ({})", HumanBytes(total))));
            }
            bar.reset();
            bar.set_message(message);
        }
        bar.set_length(progress.total.unwrap_or(progress.done));
        bar.set_position(progress.done);
    });
    Ok(loader.open(name)?)
}
