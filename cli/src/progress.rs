//! A progress bar on standard error, if that is a terminal.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

/// Shows that `done` of `all` jobs are behind and `name` is running, for as long as `job` takes.
pub fn with_progress<T>(done: usize, all: usize, name: &str, job: impl FnOnce() -> T) -> T {
    let style = ProgressStyle::with_template("{bar:24} {pos}/{len} {elapsed:>4} {wide_msg}");
    let bar = ProgressBar::new(all as u64)
        .with_style(style.expect("the template is valid"))
        .with_position(done as u64)
        .with_message(name.escape_debug().to_string());
    bar.tick();
    bar.enable_steady_tick(Duration::from_millis(250));
    let result = job();
    bar.finish_and_clear();
    result
}
