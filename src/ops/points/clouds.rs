//! Ragged batches: rows, the counts that cut them into clouds, and the checks that the family shares.

use std::ops::Range;

use ndarray::Array2;

use crate::error::{Result, invalid, output_within_limit, require, within_limit};
use crate::fallible;
use crate::runtime::{Buffer, Device, Recording};

/// The rows of any one input.
pub const MAX_ROWS: usize = 1 << 25;
/// A search for more takes a pass for each few, and each pass goes past all that the earlier ones found.
const MAX_LISTED: usize = 1 << 16;

/// The rows in each cloud. Without any, all rows are one cloud.
pub type Counts = Option<Vec<usize>>;

/// The rows of an input of the shape `[_, columns]`.
pub fn rows_of(name: &str, shape: &[usize], columns: usize, device: Option<&Device>) -> Result<usize> {
    let rows = match *shape {
        [rows, given] if given == columns => rows,
        _ => return Err(invalid!("{name} must have the shape [N, {columns}], but have {shape:?}")),
    };
    within_limit(format_args!("the number of {name}"), rows, MAX_ROWS)?;
    device.map_or(Ok(()), |device| device.check_fits(name, &[4, rows, columns]))?;
    Ok(rows)
}

/// Each operation rounds once, in this order.
pub fn square_distance(a: [f32; 3], b: [f32; 3]) -> f32 {
    let [x, y, z] = [a[0] - b[0], a[1] - b[1], a[2] - b[2]];
    (x * x + y * y) + z * z
}

/// An input's rows, and the counts that are to cut them.
pub struct Cut<'a> {
    pub rows: (&'a str, usize),
    pub counts: (&'a str, &'a Counts),
}

impl Cut<'_> {
    pub fn checked(&self) -> Result<&[usize]> {
        let ((name, rows), (counts_name, counts)) = (&self.rows, self.counts);
        let counts = counts.as_deref().unwrap_or(std::slice::from_ref(rows));
        let sum: u128 = counts.iter().map(|&count| count as u128).sum();
        require!(sum == *rows as u128, "{counts_name} must add up to the {rows} {name}, but add up to {sum}");
        Ok(counts)
    }
}

/// Where each cloud starts in two lists: the items that are searched, and the queries that ask about them.
pub struct Clouds {
    /// One more than there are clouds.
    starts: Vec<[usize; 2]>,
    /// The most items in one cloud.
    pub largest: usize,
}

impl Clouds {
    pub fn new(items: Cut<'_>, queries: Cut<'_>, device: Option<&Device>) -> Result<Self> {
        let (item_counts, query_counts) = (items.checked()?, queries.checked()?);
        require!(
            item_counts.len() == query_counts.len(),
            "{} and {} must have the same number of clouds, but have {} and {}",
            items.counts.0,
            queries.counts.0,
            item_counts.len(),
            query_counts.len()
        );
        within_limit("the number of counts", item_counts.len(), MAX_ROWS)?;
        device.map_or(Ok(()), |device| device.check_fits("the table of counts", &[12, item_counts.len() + 1]))?;
        let mut starts = fallible::with_capacity(item_counts.len() + 1)?;
        starts.push([0, 0]);
        for (cloud, (items, queries)) in item_counts.iter().zip(query_counts).enumerate() {
            starts.push([starts[cloud][0] + items, starts[cloud][1] + queries]);
        }
        Ok(Self { starts, largest: item_counts.iter().copied().max().unwrap_or(0) })
    }

    /// For an op that lists `length` points for each query. `option` names that length.
    pub fn for_lists(
        [points, queries]: [&[usize]; 2],
        [counts, query_counts]: &[Counts; 2],
        (option, length): (&str, usize),
        device: Option<&Device>,
    ) -> Result<Self> {
        let clouds = Self::new(
            Cut { rows: ("points", rows_of("points", points, 3, device)?), counts: ("counts", counts) },
            Cut { rows: ("queries", rows_of("queries", queries, 3, device)?), counts: ("query_counts", query_counts) },
            device,
        )?;
        output_within_limit(&format!("queries and {option}"), &[clouds.queries(), length])?;
        within_limit(format_args!("{option}, as far as a cloud can fill it,"), length.min(clouds.largest), MAX_LISTED)?;
        device.map_or(Ok(()), |device| device.check_fits(format_args!("a row of {option} indices"), &[4, length]))?;
        Ok(clouds)
    }

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn items(&self) -> usize {
        self.starts[self.count()][0]
    }

    pub fn queries(&self) -> usize {
        self.starts[self.count()][1]
    }

    /// Each cloud's items and queries.
    pub fn iter(&self) -> impl Iterator<Item = [Range<usize>; 2]> {
        self.starts.windows(2).map(|ends| [0, 1].map(|list| ends[0][list]..ends[1][list]))
    }

    /// The pairs of an item and a query of one cloud.
    pub fn pairs(&self) -> usize {
        self.iter().map(|[items, queries]| items.len().saturating_mul(queries.len())).fold(0, usize::saturating_add)
    }

    /// The table of `clouds.wgsl`.
    pub fn upload(&self, recording: &Recording) -> Result<Buffer> {
        let (mut pairs, mut before) = (0_i32, [0, 0]);
        let rows = fallible::collect(self.starts.iter().map(|&[item, query]| {
            pairs = pairs.wrapping_add((item - before[0]).wrapping_mul(query - before[1]) as i32);
            before = [item, query];
            [item as i32, query as i32, pairs]
        }))?;
        recording.device().upload(&Array2::from(rows))?.whole("the table of counts").cloned()
    }
}
