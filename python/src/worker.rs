//! Working without the GIL, so that neither Ctrl-C nor the interpreter's exit is held up or harmed.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::RwLock;
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;

const SIGNAL_INTERVAL: Duration = Duration::from_millis(40);
const EXIT_PATIENCE: Duration = Duration::from_secs(60);

/// Held for reading by whatever may be inside a driver, and for writing, for good, once the process exits.
static DRIVERS: RwLock<()> = RwLock::new(());
static WAS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Runs work that may call a driver on this thread.
pub fn briefly<T: Send>(py: Python<'_>, work: impl FnOnce() -> T + Send) -> T {
    py.detach(|| {
        let _inside = DRIVERS.read();
        work()
    })
}

/// Runs work on a thread of its own. If a signal's handler raises, the work is told to stop, and not waited for.
pub fn interruptibly<T: Send + 'static>(
    py: Python<'_>,
    calls_a_driver: bool,
    work: impl FnOnce() -> T + Send + 'static,
) -> PyResult<T> {
    let ((sender, mut results), is_abandoned) = (mpsc::sync_channel(1), Arc::new(AtomicBool::new(false)));
    let flag = is_abandoned.clone();
    let work = move || {
        let _inside = calls_a_driver.then(|| DRIVERS.read());
        _ = sender.send(catch_unwind(AssertUnwindSafe(|| anyops::interrupt::watching(&flag, work))));
    };
    let no_thread = |error| PyMemoryError::new_err(format!("anyops cannot start a thread: {error}"));
    std::thread::Builder::new().name("anyops".into()).spawn(work).map_err(no_thread)?;
    loop {
        let results = &mut results;
        if let Ok(result) = py.detach(move || results.recv_timeout(SIGNAL_INTERVAL)) {
            return Ok(result.unwrap_or_else(|panic| resume_unwind(panic)));
        }
        py.check_signals().inspect_err(|_| {
            is_abandoned.store(true, Ordering::Relaxed);
            WAS_INTERRUPTED.store(true, Ordering::Relaxed);
        })?;
    }
}

/// Makes the process wait, before its libraries tear themselves down, for any thread that is still inside a driver.
///
/// Call it from Python's `atexit`: C runs the last handler first, and drivers add theirs as they go.
#[pyfunction]
#[expect(unsafe_code)]
pub fn wait_at_exit() {
    extern "C" fn wait() {
        if !DRIVERS.is_locked_exclusive() {
            // A thread that needs the interpreter again never leaves.
            std::mem::forget(DRIVERS.try_write_for(EXIT_PATIENCE));
        }
    }
    // A compiler at work may add handlers even after ours, so Python waits too. But Ctrl-C runs none of them.
    extern "C" fn wait_unless_interrupted() {
        if !WAS_INTERRUPTED.load(Ordering::Relaxed) {
            wait();
        }
    }
    // SAFETY: this is the signature that C gives it.
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
    }
    // A forked process inherits the lock as it was, but not the threads that held it.
    if crate::fork::owns_drivers() {
        atexit(wait);
        // SAFETY: the handler does not touch the interpreter, and Python unloads no module's code.
        unsafe { pyo3::ffi::Py_AtExit(Some(wait_unless_interrupted)) };
    }
}
