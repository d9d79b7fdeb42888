use crate::error::Result;
use crate::ops::points::clouds::Clouds;
use crate::ops::points::meet_all::{Reach, meet_all};
use crate::ops::points::search::{Search, SearchParams, pad};
use crate::ops::points::tree::{Tree, frames};
use crate::primitives::NONE;
use crate::runtime::{Buffer, Recording, kernel};
use crate::tensor::Tensor;

const WITHOUT_TREE: Reach = Reach { items: 512, thrift: 1024 };

kernel!(MEET: SearchParams = "points/points_in_boxes/meet");
kernel!(WALK: SearchParams = "points/points_in_boxes/lowest" + "points/search/list_by_walking");
kernel!(SWEEP: SearchParams = "points/points_in_boxes/lowest" + "points/search/list_by_sweeping");

pub fn points_in_boxes(
    recording: &mut Recording,
    [points, boxes]: [&Buffer; 2],
    clouds: &Clouds,
    margin: f32,
) -> Result<Tensor<i32>> {
    let output = recording.output(&[clouds.queries()])?;
    let lowest = (&output.parts("an element", 1)?[..], 1);
    pad(recording, lowest, clouds.largest, NONE)?;
    if clouds.items() == 0 {
        return Ok(output);
    }
    let frames = frames(recording, boxes, clouds.items(), margin)?;
    if let [whole] = lowest.0
        && WITHOUT_TREE.covers(recording.device(), clouds)
    {
        meet_all(recording, clouds, (points, None), |params| {
            MEET.with(params).read("frames", &frames).write("indices", &whole.buffer)
        })?;
    } else {
        let tree = &Tree::of_boxes(recording, [boxes, &frames], clouds)?;
        let kernels = [&WALK, &SWEEP];
        let search = Search { tree, queries: points, query_cells: None, kernels, params: Default::default() };
        search.list(recording, lowest, 4, |client, _| client)?;
    }
    Ok(output)
}
