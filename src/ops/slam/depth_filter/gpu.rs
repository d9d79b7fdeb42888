use super::NEIGHBOURS;
use crate::error::Result;
use crate::ops::slam::keyframes::Keyframes;
use crate::ops::slam::on_device::{Cameras, Tensors, in_runs, rows_of, tiles, upload_frames, used_parts};
use crate::runtime::{Recording, Work, kernel};
use crate::tensor::{Part, Tensor};
use crate::wgsl::slam::depth_filter::votes::Params;

kernel!(VOTES: Params = "slam/depth_filter/votes");

pub fn depth_filter(
    recording: &mut Recording,
    tensors: Tensors<'_>,
    sizes: Keyframes,
    frames: &[usize],
    thresholds: &Tensor<f32>,
) -> Result<Tensor<i32>> {
    let (cameras, disps) = (Cameras::new(tensors)?, rows_of("disps", tensors[1])?);
    let output = recording.output(&[frames.len(), sizes.height, sizes.width])?;
    let lists = [upload_frames(recording, [frames])?, rows_of("thresholds", thresholds)?, rows_of("counts", &output)?];
    let (lists, work) = (lists.each_ref().map(Vec::as_slice), Work::Loads(40 * (sizes.pixels() as u64 + 256)));
    let reach = NEIGHBOURS.iter().map(|step| step.unsigned_abs()).fold(0, usize::max);
    in_runs(recording, (frames.len(), work), lists, |recording, run, [entries, thresholds, counts]| {
        for maps in used_parts(&disps, &frames[run.clone()]) {
            let near = Part::sharing(&disps, maps.range.start.saturating_sub(reach)..maps.range.end + reach);
            for others in [maps].into_iter().chain(near.map(|(part, _)| part).filter(|part| part.range != maps.range)) {
                let params = Params {
                    count: run.len() as u32,
                    first_entry: entries.1,
                    first_threshold: thresholds.1,
                    first_output: counts.1,
                    first_map: maps.range.start as u32,
                    maps: maps.range.len() as u32,
                    first_other: others.range.start as u32,
                    other_maps: others.range.len() as u32,
                    width: sizes.width as u32,
                    height: sizes.height as u32,
                    pixels: sizes.pixels() as u32,
                };
                let votes = cameras.bind(VOTES.with(params)).read("frames", entries.0).read("thresholds", thresholds.0);
                let votes = votes.read("disps", &maps.buffer).read("others", &others.buffer);
                votes.write("counts", counts.0).run(recording, tiles(run.len(), sizes))?;
            }
        }
        Ok(())
    })?;
    Ok(output)
}
