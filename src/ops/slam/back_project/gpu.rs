use crate::error::Result;
use crate::ops::slam::keyframes::Keyframes;
use crate::ops::slam::on_device::{Cameras, Tensors, in_runs, rows_of, tiles};
use crate::runtime::{Recording, Work, kernel};
use crate::tensor::Tensor;
use crate::wgsl::slam::back_project::back_project::Params;

kernel!(BACK_PROJECT: Params = "slam/back_project/back_project");

pub fn back_project(recording: &mut Recording, tensors: Tensors<'_>, sizes: Keyframes) -> Result<Tensor<f32>> {
    let output = recording.output(&[sizes.maps, sizes.height, sizes.width, 3])?;
    let (cameras, disps, points) = (Cameras::new(tensors)?, rows_of("disps", tensors[1])?, rows_of("points", &output)?);
    let work = Work::Loads(8 * (sizes.pixels() as u64 + 256));
    in_runs(recording, (sizes.maps, work), [&disps, &points], |recording, run, [disps, points]| {
        let params = Params {
            count: run.len() as u32,
            first_frame: run.start as u32,
            first_map: disps.1,
            first_output: points.1,
            width: sizes.width as u32,
            pixels: sizes.pixels() as u32,
        };
        let back_project = cameras.bind(BACK_PROJECT.with(params)).read("disps", disps.0);
        back_project.write("points", points.0).run(recording, tiles(run.len(), sizes))
    })?;
    Ok(output)
}
