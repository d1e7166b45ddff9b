//! Who may read a cache's file, which holds every scope's prompts.

use std::fs::{File, Metadata};
use std::io;
#[cfg(unix)]
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

/// Makes a new file that only its owner can open.
pub(super) fn create_private(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    options.mode(0o600);
    options.write(true).create_new(true).open(path)
}

/// Gives `file` the owner, the group and the permissions of `old`.
#[cfg(unix)]
pub(super) fn inherit(file: &File, old: &Metadata) -> io::Result<()> {
    const GROUP_BITS: u32 = 0o070;
    let (new, mut mode) = (file.metadata()?, old.mode());
    if new.uid() != old.uid() {
        let problem = "the file belongs to another user, and saving would take it from them; use a file of your own";
        fchown(file, Some(old.uid()), None).map_err(|error| io::Error::new(error.kind(), problem))?;
    }
    // An owner need not be in the file's group. Its rights must not pass to another group.
    if new.gid() != old.gid() && fchown(file, None, Some(old.gid())).is_err() {
        mode &= !GROUP_BITS;
    }
    file.set_permissions(PermissionsExt::from_mode(mode))
}

#[cfg(not(unix))]
pub(super) fn inherit(file: &File, old: &Metadata) -> io::Result<()> {
    file.set_permissions(old.permissions())
}
