use super::BallOptions;
use crate::error::Result;
use crate::ops::points::clouds::Clouds;
use crate::ops::points::meet_all::{Reach, meet_all};
use crate::ops::points::search::{Search, SearchParams, pad};
use crate::ops::points::tree::Tree;
use crate::primitives::NONE;
use crate::runtime::{Recording, kernel};
use crate::tensor::Tensor;

/// The longest list that an invocation keeps in its registers.
const LISTED_AT_ONCE: usize = 32;
/// One invocation pads a row.
const MOST_COLUMNS: usize = 1 << 12;
/// Most pairs are passed over in bulk.
const WITHOUT_TREE: Reach = Reach { items: 1 << 15, thrift: 64 };

kernel!(MEET: SearchParams = "points/ball_query/meet");
kernel!(WALK: SearchParams = "points/ball_query/ball" + "points/search/list_by_walking");
kernel!(SWEEP: SearchParams = "points/ball_query/ball" + "points/search/list_by_sweeping");

pub fn ball_query(
    recording: &mut Recording,
    [points, queries]: [&Tensor<f32>; 2],
    cells: Option<(&Tensor<i32>, &Tensor<i32>)>,
    clouds: &Clouds,
    options: &BallOptions,
) -> Result<Tensor<i32>> {
    let columns = options.max_points;
    let output = recording.output(&[clouds.queries(), columns])?;
    let indices = (&output.parts("a row of indices", columns)?[..], columns);
    pad(recording, indices, clouds.largest, NONE)?;
    if [clouds.items(), clouds.queries(), columns].contains(&0) {
        return Ok(output);
    }
    let (points, queries) = (points.whole("points")?, queries.whole("queries")?);
    let query_cells = cells.map(|(_, cells)| cells.whole("query_cells")).transpose()?;
    // Without cells, that buffer is not read.
    let cells = cells.map_or(Ok(points), |(cells, _)| cells.whole("cells"))?;
    let reach = options.reach.unwrap_or_default().map(|reach| reach.try_into().unwrap_or(u32::MAX));
    let outside = (options.radius * options.radius).to_bits() + u32::from(options.inclusive);
    if let [whole] = indices.0
        && columns <= MOST_COLUMNS
        && WITHOUT_TREE.covers(recording.device(), clouds)
    {
        meet_all(recording, clouds, (queries, query_cells), |params| {
            let meet = MEET.with(SearchParams { reach, outside, columns: columns as u32, ..params });
            meet.read("points", points).read("cells", cells).write("indices", &whole.buffer)
        })?;
        return Ok(output);
    }
    let params = SearchParams { reach, outside, ..Default::default() };
    let tree = &Tree::of_points(recording, points, clouds)?;
    let search = Search { tree, queries, query_cells, kernels: [&WALK, &SWEEP], params };
    search.list(recording, indices, LISTED_AT_ONCE, |client, _| client.read("cells", cells))?;
    Ok(output)
}
