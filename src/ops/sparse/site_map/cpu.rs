use ndarray::{Array2, s};

use super::{Ends, check};
use crate::element::Float;
use crate::error::Result;
use crate::ops::sparse::indice_pairs::PairsOptions;
use crate::ops::sparse::indice_pairs::cpu::find_pairs;
use crate::ops::sparse::{Sites, SparseArray, check_features};

/// The twin of [`anyops::SiteMap`](crate::SiteMap) for the references.
#[derive(Clone, Debug)]
pub struct SiteMap {
    pub(in crate::ops::sparse) ends: Ends<Array2<i32>>,
    /// For each offset, the input rows and their output rows.
    pub(in crate::ops::sparse) pairs: Vec<[Vec<usize>; 2]>,
}

impl SiteMap {
    /// The sites that a layer reads.
    pub fn input_sites(&self) -> &Sites {
        &self.ends.input
    }

    /// The sites that a layer writes.
    pub fn output_sites(&self) -> &Sites {
        &self.ends.output
    }

    /// The same links, from the output sites back to the input sites. Each keeps its offset.
    pub fn inverse(&self) -> Self {
        let pairs = self.pairs.iter().map(|[inputs, outputs]| [outputs.clone(), inputs.clone()]).collect();
        Self { ends: self.ends.exchanged(), pairs }
    }

    /// Checks that the map starts at the sites of `input`, and returns its number of channels.
    pub(crate) fn accept<T: Float>(&self, input: &SparseArray<T>) -> Result<usize> {
        self.ends.input.check_same_grid(&input.sites)?;
        check_features("features", input.features.shape(), self.ends.input.coords().nrows())
    }
}

/// The reference for [`Device::site_map`](crate::Device::site_map), with the same arguments and errors.
pub fn site_map(sites: &Sites, options: impl Into<PairsOptions>) -> Result<SiteMap> {
    let geometry = check(sites.coords().shape(), sites, &options.into())?;
    let found = find_pairs(sites.coords(), &geometry)?;
    let list =
        |side, offset, count| found.pairs.slice(s![side, offset, ..count]).iter().map(|&row| row as usize).collect();
    let counts = found.pair_counts.iter().enumerate();
    let pairs = counts.map(|(offset, &count)| [0_usize, 1].map(|side| list(side, offset, count))).collect();
    Ok(SiteMap { ends: Ends::new(sites, found.out_coords, &geometry), pairs })
}
