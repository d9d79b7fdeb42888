use crate::error::Result;
use crate::ops::slam::keyframes::Keyframes;
use crate::ops::slam::on_device::{Cameras, Tensors, in_runs, rows_of, upload_frames, used_parts};
use crate::runtime::{Recording, Work, kernel};
use crate::tensor::Tensor;
use crate::wgsl::slam::frame_distance::distance::Params;

kernel!(DISTANCE: Params = "slam/frame_distance/distance");

pub fn frame_distance(
    recording: &mut Recording,
    tensors: Tensors<'_>,
    sizes: Keyframes,
    [ii, jj]: [&[usize]; 2],
    beta: f32,
) -> Result<Tensor<f32>> {
    let (cameras, disps) = (Cameras::new(tensors)?, rows_of("disps", tensors[1])?);
    let output = recording.output(&[ii.len()])?;
    let lists = [upload_frames(recording, [ii, jj])?, rows_of("distance", &output)?];
    // Each invocation finds the motion for itself, which a small map's few pixels must pay for.
    let lanes: u32 = if sizes.pixels() <= 1 << 14 { 64 } else { 256 };
    let work = Work::Products(80 * (sizes.pixels() as u64 + 256));
    in_runs(recording, (ii.len(), work), [&lists[0], &lists[1]], |recording, run, [edges, distances]| {
        used_parts(&disps, &ii[run.clone()]).into_iter().try_for_each(|maps| {
            let params = Params {
                count: run.len() as u32,
                first_edge: edges.1,
                first_output: distances.1,
                first_map: maps.range.start as u32,
                maps: maps.range.len() as u32,
                width: sizes.width as u32,
                pixels: sizes.pixels() as u32,
                beta,
            };
            let distance = cameras.bind(DISTANCE.with(params).constant("LANES", lanes));
            let distance = distance.read("edges", edges.0).read("disps", &maps.buffer);
            distance.write("distances", distances.0).run(recording, run.len())
        })
    })?;
    Ok(output)
}
