//! A hash of rows of integer coordinates, whose memory follows their number however large the grid. See `sites.wgsl`.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use super::{Groups, NONE, THREADS, fill};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::{Buffer, Device, Recording, Slot, Work, kernel};
use crate::tensor::Rows;
use crate::wgsl::HashParams;
use crate::wgsl::primitives::hash_grid::{first_rows, insert};

/// Unknown in advance, so that no input can be made to collide. The answers do not depend on it.
pub(crate) static HASH_SEED: LazyLock<u32> = LazyLock::new(|| RandomState::new().hash_one(0) as u32);

kernel!(INSERT: insert::Params = "primitives/hash_grid/insert");
kernel!(FIRST_ROWS: first_rows::Params = "primitives/hash_grid/first_rows");

impl HashParams {
    /// For rows of a batch index and one to four axes of these `sizes`, without a sieve.
    pub(crate) fn new(device: &Device, rows: Rows, batch_size: usize, sizes: &[usize]) -> Self {
        let slots = HashGrid::slots(device, rows.capacity);
        let [key_batch_weight, key_weights @ ..] = sieve_weights(sizes.len(), 8 * slots);
        Self {
            sizes: std::array::from_fn(|axis| sizes.get(axis).map_or(1, |&size| size as u32)),
            key_weights,
            key_batch_weight,
            batch_size: batch_size as u32,
            rows: rows.capacity as u32,
            rows_slot: rows.slot_index(),
            axes: sizes.len() as u32,
            seed: *HASH_SEED,
            mask: slots as u32 - 1,
            has_sieve: 0,
        }
    }
}

/// The weights of the sieve's key, for the batch index and then each axis. Cells along the last axis are neighbours
/// in the sieve. The other weights are irrational shares of its `bits`, which spread the lines of a grid evenly.
fn sieve_weights(axes: usize, bits: usize) -> [u32; 5] {
    let mut weights = [2.0, 3.0, 7.0, 13.0, 0.0].map(|number: f64| (number.sqrt().fract() * bits as f64) as u32 | 1);
    weights[axes] = 1;
    weights
}

pub(crate) struct HashGrid<'a> {
    coords: &'a Buffer,
    grid: HashParams,
    pub slots: Buffer,
    pub sieve: Buffer,
}

impl<'a> HashGrid<'a> {
    /// At least two for each row. Four make insertion faster, as long as the hash stays in a large GPU's cache.
    pub fn slots(device: &Device, rows: usize) -> usize {
        let roomy = (4 * rows).min(1 << (device.buffer_limit() / 4).ilog2().min(22));
        roomy.max(2 * rows).next_power_of_two().max(4)
    }

    /// A row outside the grid, and a later row of a cell, are flagged if they have a slot, and else passed over.
    pub fn new(
        recording: &mut Recording,
        coords: &'a Buffer,
        grid: HashParams,
        faults: [Option<Slot>; 2],
    ) -> Result<Self> {
        let [outside_slot, duplicate_slot] = faults.map(|slot| slot.map_or(0, Slot::index));
        let crowded = recording.watch_rows(coords, 1 + grid.axes as usize, |row, _| {
            Error::new(ErrorKind::TooLarge, format_args!("coords: row {row} collides with too many others in the hash"))
        });
        let words = grid.mask as usize + 1;
        let sieve_words = words / 4 * grid.has_sieve as usize;
        let slots = recording.scratch("the hash of coords", 4 * words)?;
        let sieve = recording.scratch("the sieve of coords", 4 * sieve_words)?;
        fill(recording, &slots, 0..words, NONE)?;
        fill(recording, &sieve, 0..sieve_words, 0)?;
        recording.in_pieces(0..grid.rows as usize, (THREADS, Work::Loads(16)), |recording, rows| {
            let (first_row, end_row, crowded_slot) = (rows.start as u32, rows.end as u32, crowded.index());
            let params = insert::Params { grid, first_row, end_row, outside_slot, duplicate_slot, crowded_slot };
            let insert = INSERT.with(params).constant("AXES", grid.axes).read("coords", coords);
            insert.write("slots", &slots).write("sieve", &sieve).run(recording, rows.len().div_ceil(THREADS))
        })?;
        Ok(Self { coords, grid, slots, sieve })
    }

    /// The rows of each cell, as [`Groups::numbered`] in order of first appearance. Their key is their first row.
    pub fn group_by_cell(&self, recording: &mut Recording, counted: (usize, Slot)) -> Result<Groups> {
        let Self { coords, grid, ref slots, .. } = *self;
        let tiles = FIRST_ROWS.with(first_rows::Params { grid, count: grid.rows }).constant("AXES", grid.axes);
        let tiles = tiles.read("coords", coords).read("slots", slots);
        Groups::numbered(recording, "the order of points", (tiles, grid.rows as usize), counted)
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{device, download, ordered_sum, ordered_sums, scrambled, upload};
    use super::{HashGrid, HashParams, Rows};
    use crate::error::invalid;

    #[test]
    fn groups_rows_by_cell_in_order_of_first_appearance() {
        for sizes in [&[500][..], &[9, i32::MAX as usize], &[3, 4, 5, 6]] {
            // Along each axis, one value is outside the grid.
            let value = |at: usize, size: usize| size as u32 - scrambled(at) % (size as u32 + 1).min(600);
            let row = |row: usize| (5 * row..).zip([&[2], sizes].concat()).map(|(at, size)| value(at, size)).collect();
            let rows: Vec<Vec<u32>> = (0..3000).map(row).collect();
            let mut cells: Vec<Vec<u32>> = vec![];
            for (at, row) in (0..).zip(&rows) {
                match cells.iter_mut().find(|cell| rows[cell[0] as usize] == *row) {
                    Some(cell) => cell.push(at),
                    None if row.iter().zip([&[2], sizes].concat()).all(|(&at, size)| at < size as u32) => {
                        cells.push(vec![at])
                    }
                    None => {}
                }
            }

            let (coords, mut recording) = (upload(&rows.concat()), device().record());
            let (count, outcome) = (recording.slots(1), recording.outcome().clone());
            let params = HashParams::new(&device(), Rows { capacity: rows.len(), slot: None }, 2, sizes);
            let grid = HashGrid::new(&mut recording, &coords, params, [None; 2]).unwrap();
            let groups = grid.group_by_cell(&mut recording, (rows.len(), count)).unwrap();
            let sums = ordered_sums(&mut recording, &groups, rows.len(), Some(count));
            recording.finish().unwrap();
            let wanted: Vec<_> = cells.iter().map(|rows| ordered_sum(rows)).collect();
            assert_eq!(download::<u32>(&sums, outcome.value(&outcome.length(count)).unwrap()), wanted);
        }
    }

    #[test]
    fn flags_the_first_row_outside_the_grid_and_the_first_duplicate() {
        let coords = upload(&[[0, 1], [0, 2], [0, 9], [0, 2], [1, 0], [0, 1]]);
        for (fault, wanted) in [(0, "row 2"), (1, "row 3")] {
            let (mut recording, mut faults) = (device().record(), [None; 2]);
            faults[fault] = Some(recording.watch_rows(&coords, 2, |row, _| invalid!("row {row}")));
            let params = HashParams::new(&device(), Rows { capacity: 6, slot: None }, 1, &[9]);
            HashGrid::new(&mut recording, &coords, params, faults).unwrap();
            assert_eq!(recording.finish().unwrap_err().to_string(), wanted);
        }
    }
}
