//! Rules about numbers of rows, which the device checks where only it knows them.

use crate::error::{Error, ErrorKind, Result, invalid};
use crate::runtime::{Recording, Slot, kernel};
use crate::tensor::{Rows, Tensor};
use crate::wgsl::sparse::common::check_count::Params as CountParams;

kernel!(CHECK_COUNT: CountParams = "sparse/common/check_count");

pub fn check_rows(name: &str, rows: usize, sites: usize) -> Result<()> {
    if rows == sites { Ok(()) } else { Err(wrong_rows(name, rows, sites)) }
}

fn wrong_rows(name: &str, rows: impl std::fmt::Display, sites: usize) -> Error {
    invalid!("{name} must have one row for each of the {sites} sites, but has {rows}")
}

/// [`check_rows`], now or when the recording runs.
pub fn match_rows(recording: &mut Recording, name: &'static str, rows: Rows, sites: Rows) -> Result<()> {
    let against = |other: Rows| CountParams {
        other: other.capacity as u32,
        other_slot: other.slot_index(),
        ..Default::default()
    };
    match (rows.slot, sites.slot) {
        (None, None) => check_rows(name, rows.capacity, sites.capacity),
        (Some(one), Some(other)) if one.index() == other.index() => Ok(()),
        (Some(count), None) => {
            watch_count(recording, count, against(sites), move |rows| wrong_rows(name, rows, sites.capacity))
        }
        (None, Some(count)) => {
            watch_count(recording, count, against(rows), move |sites| wrong_rows(name, rows.capacity, sites))
        }
        (Some(_), Some(count)) => {
            watch_count(recording, count, against(rows), move |sites| wrong_rows(name, "another number", sites))
        }
    }
}

/// Makes coordinates for `find` to fill and count, with room for the lesser of a sure `bound` and a `limit`.
///
/// `find` counts every site, and writes those that fit. If some do not, the recording fails.
pub fn count_sites(
    recording: &mut Recording,
    [bound, limit]: [usize; 2],
    columns: usize,
    find: impl FnOnce(&mut Recording, &Tensor<i32>, Slot) -> Result<()>,
) -> Result<Tensor<i32>> {
    let count = recording.slots(1);
    let coords = recording.output(&[bound.min(limit), columns])?.counted_by(0, Some(count));
    find(recording, &coords, count)?;
    if limit < bound {
        let params = CountParams { other: limit as u32, may_be_less: 1, ..Default::default() };
        watch_count(recording, count, params, move |count| too_many_sites(count, limit))?;
    }
    Ok(coords)
}

pub fn too_many_sites(count: usize, limit: usize) -> Error {
    let message = format!("the number of output sites is {count}, past the limit of {limit} (see max_sites)");
    Error::new(ErrorKind::TooLarge, message)
}

fn watch_count(
    recording: &mut Recording,
    count: Slot,
    params: CountParams,
    describe: impl Fn(usize) -> Error + Send + Sync + 'static,
) -> Result<()> {
    // The count is flagged as if it were a row, of which no word is read.
    let no_rows = recording.scratch("a count", 4)?;
    let fault = recording.watch_rows(&no_rows, 0, move |count, _| describe(count));
    CHECK_COUNT.with(CountParams { count_slot: count.index(), fault_slot: fault.index(), ..params }).run(recording, 1)
}
