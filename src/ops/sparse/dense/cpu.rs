use ndarray::{Array2, ArrayD, ArrayRef, ArrayRef2, ArrayView1, Axis, Dimension, indices, s};

use super::{check_collect, check_dense, check_spread};
use crate::element::Float;
use crate::error::Result;
use crate::ops::sparse::geometry::{Geometry, MAX_VOXELS};
use crate::ops::sparse::indice_pairs::cpu::find_pairs;
use crate::ops::sparse::rows::too_many_sites;
use crate::ops::sparse::{Sites, SparseArray};
use crate::{fallible, interrupt};

/// The reference for [`Device::sparse_to_dense`](crate::Device::sparse_to_dense), with the same arguments and errors.
pub fn sparse_to_dense<T: Float>(input: &SparseArray<T>) -> Result<ArrayD<T>> {
    spread("features", &input.features, &input.sites)
}

/// The reference for [`Device::sparse_to_dense_backward`](crate::Device::sparse_to_dense_backward), with the same
/// arguments and errors.
pub fn sparse_to_dense_backward<T: Float, D: Dimension>(
    grad_output: &ArrayRef<T, D>,
    sites: &Sites,
) -> Result<Array2<T>> {
    let (geometry, channels) = check_collect(grad_output.shape(), sites.coords().shape(), sites)?;
    let (rows, shape) = (first_rows(sites, &geometry)?, (sites.coords().nrows(), channels));
    let (dense, mut gradient) = (grad_output.view().into_dyn(), fallible::zeros(shape)?);
    for row in rows {
        interrupt::check()?;
        for (channel, value) in gradient.row_mut(row).indexed_iter_mut() {
            *value = dense[&dense_index(sites.coords().row(row), channel)[..]];
        }
    }
    Ok(gradient)
}

/// The reference for [`Device::dense_to_sparse`](crate::Device::dense_to_sparse), with the same arguments and errors.
pub fn dense_to_sparse<T: Float, D: Dimension>(dense: &ArrayRef<T, D>) -> Result<SparseArray<T>> {
    check_dense(dense.shape())?;
    let grid = [&dense.shape()[..1], &dense.shape()[2..]].concat();
    let lanes = dense.view().into_dyn();
    let is_site =
        fallible::collect(lanes.lanes(Axis(1)).into_iter().map(|cell| cell.iter().any(|value| value.widen() != 0.0)))?;
    let count = is_site.iter().filter(|&&is_site| is_site).count();
    if count > MAX_VOXELS {
        return Err(too_many_sites(count, MAX_VOXELS));
    }
    let mut coords = fallible::zeros((count, grid.len()))?;
    let cells = indices(grid).into_iter().zip(is_site).filter(|&(_, is_site)| is_site);
    for (mut site, (cell, _)) in coords.outer_iter_mut().zip(cells) {
        site.zip_mut_with(&cell.as_array_view(), |to, &at| *to = at as i32);
    }
    let sites = Sites::new(coords, dense.shape()[0], &dense.shape()[2..]);
    let features = sparse_to_dense_backward(dense, &sites)?;
    Ok(SparseArray::new(sites, features))
}

/// The reference for [`Device::dense_to_sparse_backward`](crate::Device::dense_to_sparse_backward), with the same
/// arguments and errors.
pub fn dense_to_sparse_backward<T: Float>(grad_output: &ArrayRef2<T>, sites: &Sites) -> Result<ArrayD<T>> {
    spread("grad_output", grad_output, sites)
}

fn spread<T: Float>(name: &str, features: &ArrayRef2<T>, sites: &Sites) -> Result<ArrayD<T>> {
    let (geometry, shape) = check_spread(name, features.shape(), sites)?;
    let rows = first_rows(sites, &geometry)?;
    let mut dense = fallible::zeros(shape)?;
    for row in rows {
        interrupt::check()?;
        for (channel, &value) in features.row(row).indexed_iter() {
            dense[&dense_index(sites.coords().row(row), channel)[..]] = value;
        }
    }
    Ok(dense)
}

/// Checks the sites, and returns the first row of each voxel.
fn first_rows(sites: &Sites, geometry: &Geometry) -> Result<Vec<usize>> {
    let found = find_pairs(sites.coords(), geometry)?;
    fallible::collect(found.pairs.slice(s![0, 0, ..found.pair_counts[0]]).iter().map(|&row| row as usize))
}

fn dense_index(site: ArrayView1<'_, i32>, channel: usize) -> Vec<usize> {
    let mut index: Vec<_> = site.iter().map(|&at| at as usize).collect();
    index.insert(1, channel);
    index
}
