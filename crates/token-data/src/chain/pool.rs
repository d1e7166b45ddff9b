use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Buffers that the clones of a chain borrow in turn. They can be as large as the vocabulary, and a thousand samples on
/// one thread need only one.
#[derive(Debug)]
pub(super) struct Pool<T>(Arc<Mutex<Vec<T>>>);

impl<T> Pool<T> {
    pub(super) fn new() -> Self {
        Self(Arc::default())
    }

    pub(super) fn take(&self) -> Option<T> {
        self.lock().pop()
    }

    pub(super) fn put(&self, buffer: T) {
        self.lock().push(buffer);
    }

    fn lock(&self) -> MutexGuard<'_, Vec<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Default> Pool<T> {
    /// Lends `work` a buffer. The pool is not locked meanwhile, so clones on other threads do not wait.
    pub(super) fn lend<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let mut buffer = self.take().unwrap_or_default();
        let outcome = work(&mut buffer);
        self.put(buffer);
        outcome
    }
}

impl<T> Clone for Pool<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}
