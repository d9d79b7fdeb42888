use crate::error::Result;
use crate::ops::points::clouds::Clouds;
use crate::ops::points::search::{Search, SearchParams, pad};
use crate::ops::points::tree::{Tree, frames};
use crate::primitives::NONE;
use crate::runtime::{Buffer, Recording, kernel};
use crate::tensor::Tensor;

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
    if clouds.items() > 0 {
        let frames = frames(recording, boxes, clouds.items(), margin)?;
        let tree = &Tree::of_boxes(recording, [boxes, &frames], clouds)?;
        let kernels = [&WALK, &SWEEP];
        let search = Search { tree, queries: points, query_cells: None, kernels, params: Default::default() };
        search.list(recording, lowest, 4, |client, _| client)?;
    }
    Ok(output)
}
