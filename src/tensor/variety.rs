//! How many different values a list of integers can hold. With groups for values, that bounds what caps let through.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ndarray::{ArrayRef, Dimension};

use crate::element::Element;

/// It is known only for lists that were uploaded. Clones share it.
#[derive(Clone, Default)]
pub(super) struct Variety(Option<Arc<AtomicUsize>>);

impl Variety {
    pub fn of<T: Element, D: Dimension>(array: &ArrayRef<T, D>) -> Self {
        let first = array.first().and_then(|first| first.integer()).filter(|_| array.ndim() == 1);
        Self(first.map(|first| {
            let widened = |(least, most): (i32, i32), value: &T| {
                value.integer().map_or((least, most), |value| (least.min(value), most.max(value)))
            };
            let (least, most) = array.fold((first, first), widened);
            Arc::new(AtomicUsize::new((most.abs_diff(least) as usize).saturating_add(1)))
        }))
    }

    pub fn at_most(&self) -> usize {
        self.0.as_ref().map_or(usize::MAX, |known| known.load(Ordering::Relaxed))
    }

    /// For a tensor whose memory a host has been shown, and may write to.
    #[cfg(any(feature = "cuda", wgpu_interop))]
    pub fn forget(&self) {
        self.0.iter().for_each(|known| known.store(usize::MAX, Ordering::Relaxed));
    }
}
