//! A map is two tables, so that every op can gather: one indexed by input row, and one by output row.

use super::{Ancestry, Ends, SiteMap};
use crate::error::{Result, output_within_limit};
use crate::ops::indice_pairs::ConvKind;
use crate::ops::indice_pairs::geometry::Geometry;
use crate::ops::indice_pairs::gpu::{Links, link};
use crate::ops::indice_pairs::hash::Trust;
use crate::ops::sparse::Sites;
use crate::primitives::{NONE, THREADS, fill, sort};
use crate::runtime::{Buffer, Recording, kernel, params};
use crate::tensor::{Part, Rows, Tensor};

/// `GROUP` in `tile.wgsl`: the lines that a key of the order describes.
const MAX_ORDERED_OFFSETS: usize = 27;
/// With fewer rows, sorting them takes longer than the products that it saves.
const MIN_ORDERED_ROWS: usize = 1 << 15;

params! {
    struct InvertParams { lines: u32, rows: u32, rows_slot: u32, out_rows: u32, from_line: u32, to_line: u32 }
}

params! {
    struct OrderParams { count: u32, rows_slot: u32, offsets: u32, line_length: u32 }
}

kernel!(INVERT: InvertParams = ["site_map/invert"]);
kernel!(ORDER: OrderParams = ["site_map/order", "primitives/sort_tiles"]);

/// For each offset a line, which holds each row's source row or `NONE`.
#[derive(Clone)]
pub struct Table {
    pub tensor: Tensor<i32>,
    /// Their ranges count lines.
    pub parts: Vec<Part>,
    pub offsets: usize,
    pub line_length: usize,
    /// The lines are in the reverse order of the offsets.
    pub is_mirrored: bool,
    /// A guess at the number of rows, while only the device knows it.
    likely_rows: usize,
    /// The rows, sorted so that neighbours use the same offsets. See `order.wgsl`.
    pub order: Option<Buffer>,
}

impl Table {
    fn new(tensor: Tensor<i32>, likely_rows: usize) -> Result<Self> {
        let [offsets, line_length] = [0, 1].map(|axis| tensor.shape()[axis]);
        let parts = tensor.parts("one list", line_length)?;
        Ok(Self { tensor, parts, offsets, line_length, is_mirrored: false, likely_rows, order: None })
    }

    pub fn likely_rows(&self, rows: Rows) -> usize {
        if rows.slot.is_some() { self.likely_rows.min(rows.capacity) } else { rows.capacity }
    }

    /// The table with an order, if that is worth its making.
    pub fn ordered(&self, recording: &mut Recording, rows: Rows) -> Result<Self> {
        let mut table = self.clone();
        if let ([whole], None) = (&self.parts[..], &self.order)
            && (4..=MAX_ORDERED_OFFSETS).contains(&self.offsets)
            && self.likely_rows(rows) >= MIN_ORDERED_ROWS
            && 8 * rows.capacity <= recording.device().buffer_limit()
        {
            let params = OrderParams {
                count: rows.capacity as u32,
                rows_slot: rows.slot_index(),
                offsets: self.offsets as u32,
                line_length: self.line_length as u32,
            };
            let tiles = ORDER.with(params).read(&whole.buffer);
            table.order = Some(sort(recording, "the order of sites", tiles, rows.capacity)?);
        }
        Ok(table)
    }

    /// The table of the same links, indexed by the `out_rows` rows at their other ends.
    fn inverted(&self, recording: &mut Recording, rows: Rows, out_rows: usize) -> Result<Self> {
        output_within_limit("the output sites and kernel_size", &[self.offsets, out_rows])?;
        let inverse = Self::new(recording.output(&[self.offsets, out_rows])?, self.likely_rows)?;
        for to in &inverse.parts {
            fill(recording, &to.buffer, 0..to.range.len() * out_rows, NONE)?;
            for from in &self.parts {
                let lines = from.range.start.max(to.range.start)..from.range.end.min(to.range.end);
                let params = InvertParams {
                    lines: lines.len() as u32,
                    rows: rows.capacity as u32,
                    rows_slot: rows.slot_index(),
                    out_rows: out_rows as u32,
                    from_line: (lines.start - from.range.start) as u32,
                    to_line: (lines.start - to.range.start) as u32,
                };
                let workgroups = lines.len().div_ceil(9) * rows.capacity.div_ceil(THREADS);
                INVERT.with(params).read(&from.buffer).write(&to.buffer).run(recording, workgroups)?;
            }
        }
        Ok(inverse)
    }
}

pub fn site_map(
    recording: &mut Recording,
    sites: &Sites<Tensor<i32>>,
    rows: Rows,
    mut geometry: Geometry,
) -> Result<SiteMap> {
    // Later ops need the output sites in one buffer.
    geometry.max_sites = geometry.max_sites.min(recording.device().buffer_limit() / (4 + 4 * geometry.axes.len()));
    let trust = if sites.ancestry.is_some() { Trust::Valid } else { Trust::Unchecked };
    let ancestry = sites.ancestry.filter(|_| rows.slot.is_some()).unwrap_or(Ancestry::start(rows.capacity));
    let descendants = ancestry.through(&geometry);

    let Links { table, out_coords } =
        link(recording, sites.coords(), rows, &geometry, trust, descendants.most_sites())?;
    let mut ends = Ends::new(sites, out_coords, &geometry);
    let mut by_input = Table::new(table, ancestry.likely_sites)?;
    let by_output = if geometry.kind == ConvKind::Submanifold {
        by_input = by_input.ordered(recording, rows)?;
        Table { is_mirrored: true, ..by_input.clone() }
    } else {
        ends.output.ancestry = Some(descendants);
        let (_, out_rows) = recording.accept_rows("out_coords", ends.output.coords())?;
        by_input.inverted(recording, rows, out_rows.capacity)?.ordered(recording, out_rows)?
    };
    Ok(SiteMap { ends, by_output, by_input })
}
