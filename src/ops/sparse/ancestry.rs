//! Bounding the sites at the end of a chain of kernels by the sites at its start.
//!
//! All that descends from one site lies in a box. Strides shrink that box as kernels widen it, so this bound stays
//! level where the product of each layer's worst case would grow without end.

use crate::ops::sparse::geometry::{Geometry, MAX_AXES};
use crate::ops::sparse::options::ConvKind;

#[derive(Clone, Copy, Debug)]
pub struct Ancestry {
    ancestors: usize,
    /// The sides of a box that holds all the descendants of one ancestor.
    spread: [usize; MAX_AXES],
    /// A guess at the number of sites. It chooses between kernels, and bounds nothing.
    pub likely_sites: usize,
}

impl Ancestry {
    /// At most `sites` sites, each its own ancestor.
    pub fn start(sites: usize) -> Self {
        Self { ancestors: sites, spread: [1; MAX_AXES], likely_sites: sites }
    }

    /// That of the output sites of a regular or transposed kernel.
    pub fn through(mut self, geometry: &Geometry) -> Self {
        for (spread, axis) in self.spread.iter_mut().zip(&geometry.axes) {
            let (gap, reach) = (*spread as u64 - 1, (axis.dilation * (axis.kernel - 1)) as u64);
            let gap = match geometry.kind {
                ConvKind::Transposed => gap * axis.stride as u64 + reach,
                _ => (gap + reach) / axis.stride as u64,
            };
            *spread = (gap + 1).min(axis.out_size as u64) as usize;
        }
        self
    }

    pub fn most_sites(self) -> usize {
        self.spread.into_iter().fold(self.ancestors, usize::saturating_mul)
    }
}
