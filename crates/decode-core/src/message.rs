/// One turn of a chat.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    role: String,
    content: String,
}

impl Message {
    /// A turn by `role`, which most templates expect to be `system`, `user` or `assistant`.
    pub fn new(role: impl Into<String>, content: impl Into<String>) -> Self {
        Self { role: role.into(), content: content.into() }
    }

    /// Who speaks.
    pub fn role(&self) -> &str {
        &self.role
    }

    /// What they say.
    pub fn content(&self) -> &str {
        &self.content
    }
}
