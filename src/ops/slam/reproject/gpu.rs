use super::{ReprojectOutput, ReprojectTensors};
use crate::error::Result;
use crate::ops::slam::keyframes::Keyframes;
use crate::ops::slam::on_device::{Cameras, Tensors, in_runs, rows_of, tiles, upload_frames, used_parts};
use crate::runtime::{Recording, Work, kernel};
use crate::wgsl::slam::reproject::reproject::Params;

kernel!(REPROJECT: Params = "slam/reproject/reproject");

pub fn reproject(
    recording: &mut Recording,
    tensors: Tensors<'_>,
    sizes: Keyframes,
    [ii, jj]: [&[usize]; 2],
) -> Result<ReprojectTensors> {
    let (cameras, disps) = (Cameras::new(tensors)?, rows_of("disps", tensors[1])?);
    let coords = recording.output(&[ii.len(), sizes.height, sizes.width, 2])?;
    let valid = recording.output(&[ii.len(), sizes.height, sizes.width])?;
    let lists = [upload_frames(recording, [ii, jj])?, rows_of("coords", &coords)?, rows_of("valid", &valid)?];
    let (lists, work) = (lists.each_ref().map(Vec::as_slice), Work::Loads(8 * (sizes.pixels() as u64 + 256)));
    in_runs(recording, (ii.len(), work), lists, |recording, run, [edges, coords, valid]| {
        used_parts(&disps, &ii[run.clone()]).into_iter().try_for_each(|maps| {
            let params = Params {
                count: run.len() as u32,
                first_edge: edges.1,
                first_coords: coords.1,
                first_valid: valid.1,
                first_map: maps.range.start as u32,
                maps: maps.range.len() as u32,
                width: sizes.width as u32,
                pixels: sizes.pixels() as u32,
            };
            let reproject = cameras.bind(REPROJECT.with(params)).read("edges", edges.0).read("disps", &maps.buffer);
            reproject.write("coords", coords.0).write("valid", valid.0).run(recording, tiles(run.len(), sizes))
        })
    })?;
    Ok(ReprojectOutput { coords, valid })
}
