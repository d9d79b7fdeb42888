use std::sync::Arc;

use ndarray::{Array2, s};

use super::check;
use crate::element::Float;
use crate::error::Result;
use crate::fallible;
use crate::ops::sparse::indice_pairs::cpu::find_pairs;
use crate::ops::sparse::indice_pairs::{ConvKind, PairsOptions};
use crate::ops::sparse::{Sites, SparseArray, check_features};

/// The twin of [`anyops::SiteMap`](crate::SiteMap) for the references.
#[derive(Clone, Debug)]
pub struct SiteMap {
    /// The input sites, then the output sites.
    ends: [Arc<Sites>; 2],
    /// At each offset, the rows that are linked at either end.
    rows: [Arc<Vec<Vec<usize>>>; 2],
    pub(in crate::ops::sparse) kernel_size: Vec<usize>,
}

impl SiteMap {
    /// The sites that a layer reads.
    pub fn input_sites(&self) -> &Sites {
        &self.ends[0]
    }

    /// The sites that a layer writes.
    pub fn output_sites(&self) -> &Sites {
        &self.ends[1]
    }

    /// The same links, from the output sites back to the input sites. Each keeps its offset.
    pub fn inverse(&self) -> Self {
        let mut inverse = self.clone();
        inverse.ends.reverse();
        inverse.rows.reverse();
        inverse
    }

    /// For each offset, the input rows and their output rows.
    pub(crate) fn pairs(&self) -> impl ExactSizeIterator<Item = (&Vec<usize>, &Vec<usize>)> {
        self.rows[0].iter().zip(&*self.rows[1])
    }

    /// Features at the output sites.
    pub(crate) fn output<T: Float>(&self, features: Array2<T>) -> Result<SparseArray<T>> {
        Ok(SparseArray::new(copy_of(self.output_sites())?, features))
    }

    /// Checks that the map starts at the sites of `input`, and returns its number of channels.
    pub(crate) fn accept<T: Float>(&self, input: &SparseArray<T>) -> Result<usize> {
        self.ends[0].check_same_grid(&input.sites)?;
        check_features("features", input.features.shape(), self.ends[0].coords().nrows())
    }
}

/// The reference for [`Device::site_map`](crate::Device::site_map), with the same arguments and errors.
pub fn site_map(sites: &Sites, options: impl Into<PairsOptions>) -> Result<SiteMap> {
    let geometry = check(sites.coords().shape(), sites, &options.into())?;
    let found = find_pairs(sites.coords(), &geometry)?;
    let list = |side: usize, offset: usize, count: i32| {
        fallible::collect(found.pairs.slice(s![side, offset, ..count]).iter().map(|&row| row as usize))
    };
    let lists =
        |side| fallible::try_collect(found.pair_counts.indexed_iter().map(|(at, &count)| list(side, at, count)));
    let rows = [lists(0)?, lists(1)?].map(Arc::new);
    let input = Arc::new(copy_of(sites)?.duplicates(geometry.duplicates));
    let output = match geometry.kind {
        ConvKind::Submanifold => input.clone(),
        _ => Arc::new(Sites::new(found.out_coords, geometry.batch_size, found.out_shape)),
    };
    Ok(SiteMap { ends: [input, output], rows, kernel_size: geometry.axes.iter().map(|axis| axis.kernel).collect() })
}

fn copy_of(sites: &Sites) -> Result<Sites> {
    let coords = fallible::copy(sites.coords())?;
    Ok(Sites::new(coords, sites.batch_size(), sites.spatial_shape()).duplicates(sites.duplicates))
}
