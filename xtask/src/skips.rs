//! What a chore left out because a tool was missing.

use anyhow::{Result, ensure};

pub struct Skips {
    require_all: bool,
    lines: Vec<String>,
}

impl Skips {
    /// Runs `chore`, and then says what it skipped. With `require_all`, a skip is a failure.
    pub fn report(require_all: bool, chore: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let mut skips = Self { require_all, lines: Vec::new() };
        chore(&mut skips)?;
        for line in skips.lines {
            println!("{line}");
        }
        Ok(())
    }

    pub fn require_all(&self) -> bool {
        self.require_all
    }

    pub fn skip(&mut self, what: &str, why: &str) -> Result<()> {
        ensure!(!self.require_all, "cannot run {what}: {why}");
        self.lines.push(format!("skipped {what}: {why}"));
        Ok(())
    }
}
