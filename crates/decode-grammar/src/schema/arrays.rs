//! The rules of arrays.

use super::node::NodeId;
use super::rules::Symbol;
use super::writer::{Brackets, Writer};
use crate::Result;

impl Writer<'_, '_> {
    pub(super) fn write_array(&mut self, array: Symbol, parts: &[NodeId]) -> Result<()> {
        let schema = self.schema;
        let count = schema.count(parts, |node| node.item_count);
        if count.is_empty() {
            return Ok(());
        }
        let Brackets { open, close, empty } = self.brackets("[", "]")?;
        if count.min == 0 {
            self.rules.add(array, empty);
        }
        if count.max == Some(0) {
            return Ok(());
        }
        // The first item has no comma, so it is written out even where there is no prefix.
        let written = schema.prefix_length(parts).clamp(1, count.max.unwrap_or(usize::MAX));
        let mut items = Vec::new();
        for index in 0..written {
            items.push(self.value(&schema.item(parts, index)?)?);
        }
        let mut rest = vec![close];
        if count.max != Some(written) {
            let later = self.value(&schema.item(parts, written)?)?;
            rest.insert(0, self.rules.repeat(vec![self.comma, later], count.after(written))?);
        }
        for index in (1..written).rev() {
            let mut options = vec![[vec![self.comma, items[index]], rest].concat()];
            if index >= count.min {
                options.push(vec![close]);
            }
            rest = vec![self.rules.choice(options)?];
        }
        self.rules.add(array, [vec![open, items[0]], rest].concat());
        Ok(())
    }
}
