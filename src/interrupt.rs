//! Stopping work whose result nobody waits for any more.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::error::{Error, ErrorKind, Result};

thread_local! {
    static WATCHED: RefCell<Option<Arc<AtomicBool>>> = const { RefCell::new(None) };
}

/// Runs `work` on this thread. Once `stop` is set, its calls of this crate soon fail with [`ErrorKind::Interrupted`].
pub fn watching<T>(stop: &Arc<AtomicBool>, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<Arc<AtomicBool>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            WATCHED.set(self.0.take());
        }
    }
    let _outer = Restore(WATCHED.replace(Some(stop.clone())));
    work()
}

pub(crate) fn is_watching() -> bool {
    WATCHED.with_borrow(Option::is_some)
}

/// Cheap enough for all but the innermost loops.
pub(crate) fn check() -> Result<()> {
    if WATCHED.with_borrow(|stop| stop.as_ref().is_some_and(|stop| stop.load(Ordering::Relaxed))) {
        return Err(Error::new(ErrorKind::Interrupted, "the call was interrupted"));
    }
    Ok(())
}
