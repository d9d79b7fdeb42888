//! One kernel copies between rows and cells, either way. Sites are found by counting the bits of a bitmap.

use super::{check_collect, check_sites, dense_shape};
use crate::element::Float;
use crate::error::Result;
use crate::ops::sparse::Sites;
use crate::ops::sparse::ancestry::Ancestry;
use crate::ops::sparse::geometry::{Geometry, MAX_VOXELS};
use crate::ops::sparse::indice_pairs::gpu::{Purpose, check_room, link};
use crate::ops::sparse::indice_pairs::hash::Trust;
use crate::ops::sparse::rows::count_sites;
use crate::primitives::{THREADS, fill, scan, zeros};
use crate::runtime::{Buffer, Recording, Work, kernel};
use crate::tensor::{Part, Rows, Tensor};
use crate::wgsl::sparse::dense::copy::CHANNELS_PER_THREAD;
use crate::wgsl::sparse::dense::grid::Params as GridParams;

kernel!(COPY: GridParams = "sparse/dense/copy");
kernel!(MARK: GridParams = "sparse/dense/mark");
scan!(LIST_SITES: GridParams = "sparse/dense/list");

impl GridParams {
    /// For a dense tensor of this shape.
    fn new(shape: &[usize]) -> Self {
        let axes = &shape[2..];
        Self {
            sizes: std::array::from_fn(|axis| axes.get(axis).map_or(1, |&size| size as u32)),
            axes: axes.len() as u32,
            cells: axes.iter().product::<usize>() as u32,
            channels: shape[1] as u32,
            ..Self::default()
        }
    }

    fn for_part(self, dense: &Part) -> Self {
        Self { first_element: dense.range.start as u32, elements: dense.range.len() as u32, ..self }
    }
}

pub fn spread<T: Float>(
    recording: &mut Recording,
    name: &'static str,
    features: &Tensor<T>,
    sites: &Sites<Tensor<i32>>,
) -> Result<Tensor<T>> {
    let (coords, rows) = recording.accept_rows("coords", sites.coords())?;
    let geometry = check_sites(&coords, sites)?;
    let shape = dense_shape(sites, recording.accept_features(name, features, rows)?)?;
    let sites = CheckedSites::new(recording, sites, rows, &geometry)?;
    let dense = zeros(recording, &shape)?;
    sites.copy(recording, features, &dense, true)?;
    Ok(dense)
}

pub fn collect<T: Float>(
    recording: &mut Recording,
    dense: &Tensor<T>,
    sites: &Sites<Tensor<i32>>,
) -> Result<Tensor<T>> {
    let (coords, rows) = recording.accept_rows("coords", sites.coords())?;
    let (geometry, channels) = check_collect(&recording.accept("grad_output", dense)?, &coords, sites)?;
    let sites = CheckedSites::new(recording, sites, rows, &geometry)?;
    let features = recording.output_features(sites.rows, channels)?;
    sites.copy(recording, &features, dense, false)?;
    Ok(features)
}

struct CheckedSites<'a> {
    sites: &'a Sites<Tensor<i32>>,
    rows: Rows,
    /// `NONE` for the rows to pass over. Sites that an op made have no such row.
    first_rows: Option<Buffer>,
}

impl<'a> CheckedSites<'a> {
    fn new(recording: &mut Recording, sites: &'a Sites<Tensor<i32>>, rows: Rows, geometry: &Geometry) -> Result<Self> {
        let mut first_rows = None;
        if sites.ancestry.is_none() {
            check_room(recording.device(), rows.capacity, geometry, Trust::Unchecked)?;
            let purpose = Purpose::Table { bound: rows.capacity };
            let links = link(recording, sites.coords(), rows, geometry, Trust::Unchecked, purpose)?;
            first_rows = Some(links.table.whole("coords")?.clone());
        }
        Ok(Self { sites, rows, first_rows })
    }

    fn copy<T: Float>(
        &self,
        recording: &mut Recording,
        features: &Tensor<T>,
        dense: &Tensor<T>,
        is_to_dense: bool,
    ) -> Result<()> {
        let (coords, shape) = (self.sites.coords().whole("coords")?, dense.shape());
        let params = GridParams {
            rows: self.rows.capacity as u32,
            rows_slot: self.rows.slot_index(),
            has_first_rows: self.first_rows.is_some().into(),
            is_to_dense: is_to_dense.into(),
            ..GridParams::new(&shape)
        };
        for rows in features.parts("a row of features", shape[1])? {
            let live = rows.range.start..rows.range.end.min(self.rows.capacity);
            let workgroups = live.len().div_ceil(THREADS) * shape[1].div_ceil(CHANNELS_PER_THREAD);
            for cells in dense.parts("an element", 1)? {
                let params =
                    GridParams { first_row: live.start as u32, end_row: live.end as u32, ..params.for_part(&cells) };
                let [from, to] = if is_to_dense { [&rows, &cells] } else { [&cells, &rows] };
                let copy = COPY
                    .with(params)
                    .element::<T>()
                    .read("coords", coords)
                    .read("first_rows", self.first_rows.as_ref().unwrap_or(coords));
                recording.spend(live.len() * shape[1], Work::Loads(4));
                copy.read("input", &from.buffer).write("output", &to.buffer).run(recording, workgroups)?;
            }
        }
        Ok(())
    }
}

pub fn find_sites<T: Float>(recording: &mut Recording, dense: &Tensor<T>) -> Result<Sites<Tensor<i32>>> {
    let shape = dense.shape();
    let (params, columns) = (GridParams::new(&shape), shape.len() - 1);
    let cells = shape[0] * params.cells as usize;
    let words = cells.div_ceil(32);
    let bitmap = recording.scratch("the bitmap of the cells of dense", 4 * words)?;
    fill(recording, &bitmap, 0..words, 0)?;
    for part in dense.parts("an element", 1)? {
        let mark =
            MARK.with(params.for_part(&part)).element::<T>().read("dense", &part.buffer).write("bitmap", &bitmap);
        recording.spend(part.range.len(), Work::Loads(2));
        mark.run(recording, part.range.len().div_ceil(THREADS))?;
    }

    let limit = MAX_VOXELS.min(recording.device().buffer_limit() / (4 * columns));
    let coords = count_sites(recording, [cells, limit], columns, |recording, coords, count| {
        let params = GridParams {
            segments: 1,
            items: words as u32,
            rows: coords.shape()[0] as u32,
            rows_slot: count.index(),
            ..params
        };
        let coords = coords.whole("coords")?;
        LIST_SITES
            .run(recording, 1, words, |kernel| kernel.with(params).read("bitmap", &bitmap).write("coords", coords))
    })?;
    let mut sites = Sites::new(coords, shape[0], &shape[2..]);
    sites.ancestry = Some(Ancestry::start(cells.min(limit)));
    Ok(sites)
}
