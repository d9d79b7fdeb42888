//! Searching a [`Tree`] for each query: see `search/walk.wgsl`.

use std::ops::Range;

use super::tree::Tree;
use crate::error::Result;
use crate::primitives::{THREADS, fill};
use crate::runtime::{Buffer, Dispatch, Kernel, MAX_WORKGROUPS, Recording, Work, kernel};
use crate::tensor::Part;
pub use crate::wgsl::points::search::asks::Params as SearchParams;
use crate::wgsl::points::search::sweep::SWEPT_AT_ONCE;
use crate::wgsl::points::search::walk::MAX_STEPS;

/// Of an `Ask`.
const ASK_BYTES: usize = 32;
/// Sweeps are rare, so this many queries share a dispatch even if sweeping them all would overfill a submission.
const FEWEST_ASKS: usize = 1 << 14;
/// So few leave a large GPU idle, and are faster if fewer of them wait for each other's branches.
const FEW_WALKS: usize = 1 << 13;

kernel!(ASK: SearchParams = "points/search/ask");

pub type Client<'a> = Dispatch<'a, SearchParams>;

pub struct Search<'a> {
    pub tree: &'a Tree<'a>,
    pub queries: &'a Buffer,
    pub query_cells: Option<&'a Buffer>,
    /// The kernels that walk and that sweep.
    pub kernels: [&'static Kernel<SearchParams>; 2],
    /// With the op's own fields.
    pub params: SearchParams,
}

impl Search<'_> {
    /// Searches for a range of the queries. `bind` adds the op's own buffers.
    pub fn run<'b>(
        &self,
        recording: &mut Recording,
        queries: Range<usize>,
        bind: impl Fn(&'static Kernel<SearchParams>, SearchParams) -> Client<'b>,
    ) -> Result<()> {
        let (device, tree) = (recording.device().clone(), self.tree);
        // A step opens an item or a node, or closes a node.
        let steps = 5 * tree.clouds.largest / 3 + 100;
        let sweeps = if steps > MAX_STEPS { tree.clouds.largest.div_ceil(SWEPT_AT_ONCE) } else { 0 };
        let walking = Work::LoadsAtWorst(4 * steps.min(MAX_STEPS) as u64);
        let sweeping = Work::LoadsAtWorst(tree.clouds.largest.min(SWEPT_AT_ONCE) as u64);
        let mut at_once = device.most_items(walking).min(device.buffer_limit() / ASK_BYTES);
        if sweeps > 0 {
            at_once = at_once.min(device.most_items(sweeping).clamp(FEWEST_ASKS, MAX_WORKGROUPS));
        }
        for first in queries.clone().step_by(at_once) {
            let count = at_once.min(queries.end - first);
            let params = SearchParams {
                clouds: tree.clouds.count() as u32,
                items: tree.clouds.items() as u32,
                top_level: tree.top_level,
                first_query: first as u32,
                asks: count as u32,
                has_cells: self.query_cells.is_some().into(),
                ..self.params
            };
            let asks = recording.scratch("queries", ASK_BYTES * count)?;
            let unfinished = recording.scratch("queries", 4 * (4 + if sweeps > 0 { count } else { 0 }))?;
            recording.spend(count, walking);
            let ask = ASK.with(params).read("clouds", &tree.table).read("queries", self.queries);
            let ask = ask.read("query_cells", self.query_cells.unwrap_or(self.queries));
            ask.write("asks", &asks).write("unfinished", &unfinished).run(recording, count.div_ceil(THREADS))?;
            let walk = tree.bind(bind(self.kernels[0], params)).read("asks", &asks);
            let walkers = if count <= FEW_WALKS && !device.adapter().is_software() { 4 } else { 64 };
            walk.constant("WALKERS", walkers as u32)
                .write("unfinished", &unfinished)
                .run(recording, count.div_ceil(walkers))?;
            for sweep in 0..sweeps {
                let params = SearchParams { swept: (sweep * SWEPT_AT_ONCE) as u32, ..params };
                recording.spend(count, sweeping);
                let sweep = tree.bind(bind(self.kernels[1], params)).read("asks", &asks);
                sweep.read("unfinished", &unfinished).run_indirect(recording, &unfinished)?;
            }
        }
        Ok(())
    }

    /// Fills the rows of an output with the lists of `list.wgsl`, up to `at_once` columns in a pass.
    ///
    /// `bind` gets the number of the output's part. Columns that no cloud can fill are left to [`pad`].
    pub fn list<'b>(
        &self,
        recording: &mut Recording,
        (indices, columns): (&'b [Part], usize),
        at_once: usize,
        bind: impl Fn(Client<'b>, usize) -> Client<'b>,
    ) -> Result<()> {
        let filled = columns.min(self.tree.clouds.largest);
        let quads = list_quads(filled, at_once);
        for (number, part) in indices.iter().enumerate() {
            for first_column in (0..filled).step_by(4 * quads) {
                self.run(recording, part.range.clone(), |kernel, params| {
                    let params = SearchParams {
                        first_row: params.first_query - part.range.start as u32,
                        columns: columns as u32,
                        first_column: first_column as u32,
                        width: (4 * quads).min(filled - first_column) as u32,
                        ..params
                    };
                    bind(kernel.with(params).constant("QUADS", quads as u32).write("indices", &part.buffer), number)
                })?;
            }
        }
        Ok(())
    }
}

/// The size of a list for `columns`, or for `at_once` of them. There are few sizes, as each is compiled apart.
pub fn list_quads(columns: usize, at_once: usize) -> usize {
    [4, 16].into_iter().find(|&size| columns <= size).unwrap_or(at_once).min(at_once) / 4
}

/// Fills an output with `value` if it has more `columns` than the `largest` cloud can fill.
pub fn pad(recording: &mut Recording, (parts, columns): (&[Part], usize), largest: usize, value: u32) -> Result<()> {
    let mut parts = parts.iter().filter(|_| columns > largest);
    parts.try_for_each(|part| fill(recording, &part.buffer, 0..part.range.len() * columns, value))
}
