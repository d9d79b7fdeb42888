use std::collections::HashMap;

use ndarray::{Array1, ArrayRef2};

use super::{ConvKind, Duplicates, PairsOptions, PairsOutput};
use crate::error::Result;
use crate::ops::sparse::geometry::{Axis, Geometry, MAX_AXES, check, duplicate_voxel};
use crate::ops::sparse::rows::too_many_sites;
use crate::{fallible, interrupt};

/// A batch index and the axes, then zeros.
type Site = [i32; 1 + MAX_AXES];
type RowOf = HashMap<Site, i32>;

/// The reference for [`Device::indice_pairs`](crate::Device::indice_pairs), with the same arguments and errors.
pub fn indice_pairs(
    coords: &ArrayRef2<i32>,
    batch_size: usize,
    spatial_shape: &[usize],
    options: impl Into<PairsOptions>,
) -> Result<PairsOutput> {
    find_pairs(coords, &check(coords.shape(), batch_size, spatial_shape, &options.into())?)
}

pub(crate) fn find_pairs(coords: &ArrayRef2<i32>, geometry: &Geometry) -> Result<PairsOutput> {
    let (inputs, input_rows) = distinct_voxels(coords, geometry)?;
    let links =
        |offset| inputs.iter().filter_map(move |&(site, row)| Some((linked_site(geometry, site, offset)?, row)));

    let (out_coords, output_rows) = if geometry.kind == ConvKind::Submanifold {
        (fallible::copy(coords)?, input_rows)
    } else {
        let mut rows = HashMap::new();
        for (site, _) in (0..geometry.offsets).flat_map(links) {
            fallible::entry(&mut rows, site)?.or_insert(0);
        }
        if rows.len() > geometry.max_sites {
            return Err(too_many_sites(rows.len(), geometry.max_sites));
        }
        let mut sites = fallible::collect(rows.iter_mut().map(|(&site, row)| (site, row)))?;
        sites.sort_unstable_by_key(|&(site, _)| site);
        sites.iter_mut().zip(0..).for_each(|((_, row), place)| **row = place);
        (fallible::array((sites.len(), coords.ncols()), |(row, column)| sites[row].0[column])?, rows)
    };

    let mut pair_counts: Array1<i32> = fallible::zeros(geometry.offsets)?;
    let mut pairs = fallible::zeros((2, geometry.offsets, coords.nrows()))?;
    pairs.fill(-1);
    for (offset, count) in pair_counts.iter_mut().enumerate() {
        interrupt::check()?;
        for (site, input_row) in links(offset) {
            if let Some(&output_row) = output_rows.get(&site) {
                pairs[[0, offset, *count as usize]] = input_row;
                pairs[[1, offset, *count as usize]] = output_row;
                *count += 1;
            }
        }
    }
    Ok(PairsOutput { out_coords, out_shape: geometry.out_shape(), pair_counts, pairs })
}

/// Each voxel with its first row, in the order of the rows, and the same as a map.
fn distinct_voxels(coords: &ArrayRef2<i32>, geometry: &Geometry) -> Result<(Vec<(Site, i32)>, RowOf)> {
    let sizes: Vec<_> = [geometry.batch_size].into_iter().chain(geometry.axes.iter().map(|axis| axis.size)).collect();
    for (row, voxel) in coords.outer_iter().enumerate() {
        if !voxel.iter().zip(&sizes).all(|(at, &size)| (0..size as i32).contains(at)) {
            return Err(geometry.outside_grid(row, &voxel.to_vec()));
        }
    }
    let mut seen = HashMap::new();
    let mut voxels = vec![];
    for (row, voxel) in coords.outer_iter().enumerate() {
        let site: Site = std::array::from_fn(|column| voxel.get(column).copied().unwrap_or(0));
        if *fallible::entry(&mut seen, site)?.or_insert(row as i32) == row as i32 {
            fallible::push(&mut voxels, (site, row as i32))?;
        } else if geometry.duplicates == Duplicates::Error {
            return Err(duplicate_voxel(row, &voxel.to_vec()));
        }
    }
    Ok((voxels, seen))
}

/// The place in the output grid that `offset` links an input site to.
fn linked_site(geometry: &Geometry, mut site: Site, mut offset: usize) -> Option<Site> {
    for (at, axis) in geometry.axes.iter().enumerate().rev() {
        site[1 + at] = linked_position(geometry.kind, axis, site[1 + at].into(), offset % axis.kernel)?;
        offset /= axis.kernel;
    }
    Some(site)
}

fn linked_position(kind: ConvKind, axis: &Axis, input: i64, tap: usize) -> Option<i32> {
    let (stride, shift) = (axis.stride as i64, (tap * axis.dilation) as i64 - axis.padding as i64);
    let output = match kind {
        ConvKind::Transposed => input * stride + shift,
        _ if (input - shift) % stride == 0 => (input - shift) / stride,
        _ => return None,
    };
    (0..axis.out_size as i64).contains(&output).then_some(output as i32)
}
