//! The system of the poses on the device: its memory, and its solution by a tiled Cholesky factorisation.

use std::ops::Range;

use super::pattern::Pattern;
use super::table::Table;
use crate::error::Result;
use crate::primitives::fill;
use crate::runtime::{Buffer, Recording, Work, kernel};
use crate::tensor::Part;
use crate::wgsl::slam::bundle_adjust::layout::{FIRST_STEP, SIDE, TILE, USED};
use crate::wgsl::slam::bundle_adjust::{factor, substitute, update};

kernel!(UPDATE: update::Params = "slam/bundle_adjust/update");
kernel!(FACTOR: factor::Params = "slam/bundle_adjust/factor");
kernel!(SUBSTITUTE: substitute::Params = "slam/bundle_adjust/substitute");

/// One invocation of `update.wgsl` loops over the columns of a buffer.
const MAX_COLUMNS_IN_BUFFER: usize = 1024;

/// The work of so many products of two tiles.
fn products(count: usize) -> Work {
    Work::Products((2 * SIDE * TILE * count) as u64)
}

/// Columns of one height in one buffer, which are factored side by side.
struct Level {
    columns: Range<usize>,
    tiles: Range<usize>,
    part: usize,
    /// The most products that one of its tiles takes.
    products: usize,
}

pub struct System {
    /// Whole columns, with ranges of tiles.
    pub parts: Vec<Part>,
    pub steps: Buffer,
    levels: Vec<Level>,
    pattern: Buffer,
    /// Where the tiles' rows and columns start in `pattern`.
    places: u32,
    panel: Buffer,
}

impl System {
    pub fn new(recording: &mut Recording, Pattern { columns, .. }: &Pattern) -> Result<Self> {
        let mut rows = vec![vec![]; columns.len()];
        for column in columns {
            (column.tiles.start + 1..).zip(&column.below).for_each(|(tile, &row)| rows[row].push(tile));
        }
        let tiles = columns.last().map_or(0, |column| column.tiles.end);
        let (mut table, places) = (Table::default(), 3 * (columns.len() + 1));
        let mut row_start = places + 2 * tiles;
        for (column, row) in columns.iter().zip(&rows) {
            table.push([column.tiles.start, row_start, column.seats]);
            row_start += row.len();
        }
        table.push([tiles, row_start, 0]);
        for (at, column) in columns.iter().enumerate() {
            [at].iter().chain(&column.below).for_each(|&row| table.push([row, at]));
        }
        rows.iter().flatten().for_each(|&tile| table.push([tile]));

        let (mut parts, mut levels, mut start) = (vec![], vec![], 0);
        let most_tiles = recording.device().buffer_limit() / (4 * TILE);
        while start < columns.len() {
            let first_tile = columns[start].tiles.start;
            let fitting = columns[start..].partition_point(|column| column.tiles.end - first_tile <= most_tiles);
            for level in
                columns[start..][..fitting.clamp(1, MAX_COLUMNS_IN_BUFFER)].chunk_by(|a, b| a.height == b.height)
            {
                let (columns, tiles) =
                    (start..start + level.len(), level[0].tiles.start..level[level.len() - 1].tiles.end);
                let products = rows[columns.clone()].iter().map(Vec::len).fold(0, usize::max);
                start = columns.end;
                levels.push(Level { columns, tiles, part: parts.len(), products });
            }
            let range = first_tile..columns[start - 1].tiles.end;
            let buffer =
                recording.scratch("a column of the factor for the graph of ii and jj", 4 * TILE * range.len())?;
            parts.push(Part { buffer, range });
        }
        let widest = levels.iter().map(|level| level.tiles.len()).fold(0, usize::max);
        Ok(Self {
            parts,
            steps: recording.scratch("the steps of the free poses", 4 * (FIRST_STEP + USED * columns.len()))?,
            levels,
            pattern: table.upload(recording, "the pattern of the factor for the graph of ii and jj")?,
            places: places as u32,
            panel: recording.scratch("tiles", 4 * TILE * widest)?,
        })
    }

    pub fn clear(&self, recording: &mut Recording) -> Result<()> {
        self.parts.iter().try_for_each(|part| fill(recording, &part.buffer, 0..TILE * part.range.len(), 0))
    }

    /// Damps and solves the system, whose tiles then hold its factor. It writes `steps`.
    pub fn solve(&self, recording: &mut Recording, lm: f32, ep: f32) -> Result<()> {
        let places = self.places;
        for level in &self.levels {
            let (own, first_in_panel) = (&self.parts[level.part], level.tiles.start as u32);
            let sources = if level.products == 0 { level.part } else { 0 }..=level.part;
            for source in self.parts[sources].iter().rev() {
                let (first_bound, end_bound) = (source.range.start as u32, source.range.end as u32);
                let work = products(1 + level.products.min(MAX_COLUMNS_IN_BUFFER));
                recording.in_pieces(level.tiles.clone(), (1, work), |recording, tiles| {
                    let (first, count) = (tiles.start as u32, tiles.len() as u32);
                    let params =
                        update::Params { places, first, count, first_in_panel, first_bound, end_bound, lm, ep };
                    let update = UPDATE.with(params).read("pattern", &self.pattern).read("tiles", &source.buffer);
                    update.write("panel", &self.panel).run(recording, tiles.len())
                })?;
            }
            recording.in_pieces(level.tiles.clone(), (1, products(8)), |recording, tiles| {
                let (first, count, first_bound) = (tiles.start as u32, tiles.len() as u32, own.range.start as u32);
                let factor = FACTOR.with(factor::Params { places, first, count, first_in_panel, first_bound });
                let factor = factor.read("pattern", &self.pattern).read("panel", &self.panel);
                factor.write("tiles", &own.buffer).write("steps", &self.steps).run(recording, tiles.len())
            })?;
        }
        for level in self.levels.iter().rev() {
            let own = &self.parts[level.part];
            let work = products(2 + level.tiles.len() / level.columns.len());
            recording.in_pieces(level.columns.clone(), (1, work), |recording, columns| {
                let (first, count, first_bound) = (columns.start as u32, columns.len() as u32, own.range.start as u32);
                let substitute = SUBSTITUTE.with(substitute::Params { places, first, count, first_bound });
                let substitute = substitute.read("pattern", &self.pattern).read("tiles", &own.buffer);
                substitute.write("steps", &self.steps).run(recording, columns.len())
            })?;
        }
        Ok(())
    }
}
