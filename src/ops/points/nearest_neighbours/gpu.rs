use super::{NearestOutput, NearestTensors};
use crate::error::Result;
use crate::ops::points::clouds::Clouds;
use crate::ops::points::meet_all::{Reach, meet_all};
use crate::ops::points::search::{Search, SearchParams, list_quads, pad};
use crate::ops::points::tree::Tree;
use crate::primitives::NONE;
use crate::runtime::{Buffer, Recording, kernel};

/// The longest list that an invocation keeps in its registers.
const LISTED_AT_ONCE: usize = 16;
const WITHOUT_TREE: Reach = Reach { items: 1 << 13, thrift: 256 };

kernel!(MEET: SearchParams = "points/nearest_neighbours/meet");
kernel!(WALK: SearchParams = "points/nearest_neighbours/nearest" + "points/search/list_by_walking");
kernel!(SWEEP: SearchParams = "points/nearest_neighbours/nearest" + "points/search/list_by_sweeping");

pub fn nearest_neighbours(
    recording: &mut Recording,
    [points, queries]: [&Buffer; 2],
    clouds: &Clouds,
    k: usize,
) -> Result<NearestTensors> {
    let shape = [clouds.queries(), k];
    let found = NearestOutput { indices: recording.output(&shape)?, square_distances: recording.output(&shape)? };
    // Both are cut alike.
    let indices = found.indices.parts("a row of indices", k)?;
    let distances = found.square_distances.parts("a row of square_distances", k)?;
    pad(recording, (&indices, k), clouds.largest, NONE)?;
    pad(recording, (&distances, k), clouds.largest, f32::INFINITY.to_bits())?;
    if [clouds.items(), clouds.queries(), k].contains(&0) {
        return Ok(found);
    }
    if indices.len() == 1 && k <= LISTED_AT_ONCE && WITHOUT_TREE.covers(recording.device(), clouds) {
        meet_all(recording, clouds, (queries, None), |params| {
            let meet = MEET.with(SearchParams { columns: k as u32, width: k as u32, ..params });
            let meet = meet.constant("QUADS", list_quads(k, LISTED_AT_ONCE) as u32).read("points", points);
            meet.write("indices", &indices[0].buffer).write("square_distances", &distances[0].buffer)
        })?;
    } else {
        let tree = &Tree::of_points(recording, points, clouds)?;
        let search = Search { tree, queries, query_cells: None, kernels: [&WALK, &SWEEP], params: Default::default() };
        search.list(recording, (&indices, k), LISTED_AT_ONCE, |client, part| {
            client.write("square_distances", &distances[part].buffer)
        })?;
    }
    Ok(found)
}
