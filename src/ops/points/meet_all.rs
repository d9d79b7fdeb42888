//! Searching small clouds without a tree, which would take longer to build: see `search/meet_all.wgsl`.

use super::clouds::Clouds;
use super::search::{Client, SearchParams};
use crate::error::Result;
use crate::runtime::{Buffer, Device, Recording, Work};
use crate::wgsl::points::search::meet_all::{ASKERS, CLOUDS_IN_PARAMS};

/// Each cloud takes as many workgroups as the one with the most queries.
const MOST_CLOUDS: usize = 4096;

/// Where a tree becomes the faster for an op.
pub struct Reach {
    /// The items in a cloud, which one invocation meets in turn.
    pub items: usize,
    /// The pairs that a submission could take are this many times too many.
    pub thrift: u64,
}

impl Reach {
    pub fn covers(&self, device: &Device, clouds: &Clouds) -> bool {
        clouds.count() <= MOST_CLOUDS
            && clouds.largest <= self.items
            && ASKERS * workgroups(clouds) <= device.most_items(Work::Products(self.thrift * clouds.largest as u64))
    }
}

fn workgroups(clouds: &Clouds) -> usize {
    clouds.count() * clouds.iter().map(|[_, queries]| queries.len().div_ceil(ASKERS)).max().unwrap_or(0)
}

/// Runs the `client`, which has its own fields and buffers.
pub fn meet_all<'a>(
    recording: &mut Recording,
    clouds: &Clouds,
    (queries, query_cells): (&Buffer, Option<&Buffer>),
    client: impl FnOnce(SearchParams) -> Client<'a>,
) -> Result<()> {
    // An upload takes as long as a few dispatches.
    let table = if clouds.count() > CLOUDS_IN_PARAMS { &clouds.upload(recording)? } else { queries };
    let workgroups = workgroups(clouds);
    let mut params = SearchParams {
        clouds: clouds.count() as u32,
        cloud_workgroups: (workgroups / clouds.count()) as u32,
        has_cells: query_cells.is_some().into(),
        ..Default::default()
    };
    for (cloud, [items, queries]) in clouds.iter().take(CLOUDS_IN_PARAMS).enumerate() {
        (params.item_ends[cloud], params.query_ends[cloud]) = (items.end as u32, queries.end as u32);
    }
    recording.spend(ASKERS * workgroups, Work::Products(16 * clouds.largest as u64));
    let client = client(params).read("clouds", table).read("queries", queries);
    client.read("query_cells", query_cells.unwrap_or(queries)).run(recording, workgroups)
}
