//! Finds where an item of a JSON array ends, even if its brackets do not match.

/// What a byte is to the item that is being read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Place {
    Inside,
    /// It closes the item.
    Last,
    /// It belongs to the array or to the next item.
    Outside,
}

#[derive(Debug, Default)]
pub(super) struct ItemScanner {
    /// The brackets and braces that are open.
    open: Vec<u8>,
    /// How many of them are braces.
    objects: usize,
    in_string: bool,
    is_escaped: bool,
    /// Whether the last thing outside a string was a colon.
    expects_value: bool,
}

impl ItemScanner {
    /// Far past what the parser takes. It bounds the memory for a run of opening brackets.
    const MAX_DEPTH: usize = 1024;

    pub(super) fn is_open(&self) -> bool {
        !self.open.is_empty()
    }

    pub(super) fn place(&mut self, byte: u8) -> Place {
        if self.in_string {
            // No string spans lines, so a missing quote costs only its own.
            let is_closing_quote = byte == b'"' && !self.is_escaped;
            self.in_string = !(is_closing_quote || byte == b'\n' || byte == b'\r');
            self.is_escaped = byte == b'\\' && !self.is_escaped;
            return Place::Inside;
        }
        if byte.is_ascii_whitespace() {
            return Place::Inside;
        }
        let expected_value = std::mem::replace(&mut self.expects_value, byte == b':');
        match byte {
            b'"' => self.in_string = true,
            b',' if self.open.is_empty() => return Place::Outside,
            // An object where a key should be is the next item: this one has lost its closing brace.
            b'{' if self.open == b"{" && !expected_value => return Place::Outside,
            // With no bracket open in the item, this one closes the array.
            b']' if self.open.len() == self.objects => return Place::Outside,
            b'{' | b'[' if self.open.len() < Self::MAX_DEPTH => {
                self.open.push(byte);
                self.objects += usize::from(byte == b'{');
            }
            b']' => return self.close(b'['),
            b'}' if self.objects > 0 => return self.close(b'{'),
            _ => {}
        }
        Place::Inside
    }

    /// Closes the innermost `opener`, and all that was left open within it.
    fn close(&mut self, opener: u8) -> Place {
        while let Some(last) = self.open.pop() {
            self.objects -= usize::from(last == b'{');
            if last == opener {
                break;
            }
        }
        if self.is_open() { Place::Inside } else { Place::Last }
    }
}
