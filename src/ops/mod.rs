//! The ops. In each folder `mod.rs` has the options and the one argument check, `cpu.rs` the reference, and `gpu.rs`
//! the dispatches.

pub mod correlation_lookup;
pub mod indice_pairs;
pub mod nms;
pub mod roi_align;

pub fn tune(name: &str, default: usize) -> usize {
    static ALL: std::sync::OnceLock<std::collections::HashMap<String, usize>> = std::sync::OnceLock::new();
    *ALL.get_or_init(|| {
        std::env::vars().filter_map(|(k, v)| Some((k.strip_prefix("T_")?.to_owned(), v.parse().ok()?))).collect()
    })
    .get(name)
    .unwrap_or(&default)
}
