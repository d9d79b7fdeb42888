//! All GL devices share one context, and wgpu panics after waiting six seconds for it. So threads queue here, for
//! each call that may reach the driver. Dropping a wgpu object is such a call.

use parking_lot::ReentrantMutex;

#[derive(Clone, Copy)]
pub(crate) struct Turns {
    pub is_gl: bool,
}

/// A wgpu object that waits its turn to be dropped.
pub(crate) struct InTurn<T>(Option<T>, Turns);

impl Turns {
    pub fn take<T>(self, work: impl FnOnce() -> T) -> T {
        static GL_CONTEXT: ReentrantMutex<()> = ReentrantMutex::new(());
        let _turn = self.is_gl.then(|| GL_CONTEXT.lock());
        work()
    }

    pub fn keep<T>(self, object: T) -> InTurn<T> {
        InTurn(Some(object), self)
    }
}

impl<T> std::ops::Deref for InTurn<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("an object in use has not been dropped")
    }
}

impl<T> Drop for InTurn<T> {
    fn drop(&mut self) {
        self.1.take(|| self.0 = None);
    }
}
