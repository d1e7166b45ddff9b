//! What gpt-oss writes and its template does not show.
//!
//! The template puts a call's recipient before the channel. The model mostly puts it after, names the content's type
//! with a token, and can make a remark on the commentary channel before it calls.

use super::layout::Layout;
use super::pattern::{Unit, Units, chars, marked};
use crate::Markers;

const RECIPIENT: &str = " to=functions.";

/// Adds those forms, if `layout` is of that family. They are made of its own markers, which may have been renamed.
pub(super) fn add_forms(layout: &mut Layout, markers: &Markers) -> Option<()> {
    let (channel, message) = layout.reasoning.as_ref()?.open.around(&chars("analysis"))?;
    let calls = layout.calls.as_mut().filter(|calls| calls.first[0].starts_with(&chars(RECIPIENT)))?;
    let recipient = [chars(RECIPIENT), vec![Unit::Name]].concat();
    let commentary = [channel, &chars("commentary")].concat();
    for kind in [" <|constrain|>json", " json", ""].map(|kind| marked(markers, kind)) {
        for (one, other) in [(&commentary, &recipient), (&recipient, &commentary)] {
            let head = [one, other, &kind, message].concat();
            if !calls.first.contains(&head) {
                calls.first.push(head);
            }
        }
    }
    let constrained_answer = [channel, &marked(markers, "final <|constrain|>json"), message].concat();
    layout.text.other_opens.extend([[&commentary, message].concat(), constrained_answer]);
    Some(())
}
