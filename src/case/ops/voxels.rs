//! The ops that make sparse data of points or a dense tensor, and a dense tensor of it.

use half::f16;
use ndarray::{Ix2, IxDyn};

use crate::case::Case;
use crate::case::arguments::{Arguments, Signature};
use crate::case::run::{Call, Named, Output, Target, named};
use crate::element::Float;
use crate::error::Result;
use crate::{AtCapacity, Duplicates, Sites, SparseArray, VoxelizeOptions, VoxelizeOutput, cpu};

pub fn voxelize<'a>(case: &'a Case, target: Target<'_>) -> Result<Call<'a>> {
    fn outputs(found: VoxelizeOutput<impl Output, impl Output, impl Output, impl Output>) -> Vec<Named> {
        vec![
            named("voxels", found.voxels),
            named("coords", found.coords),
            named("counts", found.counts),
            named("means", found.means),
        ]
    }

    let options = &["voxel_size", "range", "max_points", "max_voxels", "at_capacity"];
    let args = Arguments::new(case, &Signature { inputs: &["points"], options })?;
    let at_capacity = args.choice("at_capacity", &[("skip", AtCapacity::Skip), ("stop", AtCapacity::Stop)])?;
    let (voxel_size, range) = (args.required("voxel_size")?, args.required("range")?);
    let options = VoxelizeOptions::new(voxel_size, range, args.required("max_points")?, args.required("max_voxels")?);
    let options = options.at_capacity(at_capacity.unwrap_or_default());

    let points = args.input::<f32, Ix2>("points")?;
    let Some(device) = target.device() else {
        return Call::on_cpu(move |_| cpu::voxelize(&points, options.clone()).map(outputs));
    };
    let points = device.upload(&points)?;
    Call::on(device, move |recording, _| recording.voxelize(&points, options.clone()).map(outputs))
}

pub fn sparse_to_dense<'a>(case: &'a Case, target: Target<'_>) -> Result<Call<'a>> {
    fn of<'a, T: Float>(args: &Arguments<'a>, target: Target<'_>) -> Result<Call<'a>> {
        let input = SparseArray::new(sites(args)?, args.input::<T, Ix2>("features")?.to_owned());
        let grad_output = args.has("grad_output").then(|| args.input::<T, IxDyn>("grad_output")).transpose()?;
        let Some(device) = target.device() else {
            return Call::on_cpu(move |_| {
                let mut outputs = vec![named("output", cpu::sparse_to_dense(&input)?)];
                if let Some(grad_output) = &grad_output {
                    outputs.push(named("grad_features", cpu::sparse_to_dense_backward(grad_output, &input.sites)?));
                }
                Ok(outputs)
            });
        };
        let input = device.upload_sparse(&input)?;
        let grad_output = grad_output.map(|grad_output| device.upload(&grad_output)).transpose()?;
        Call::on(device, move |recording, _| {
            let mut outputs = vec![named("output", recording.sparse_to_dense(&input)?)];
            if let Some(grad_output) = &grad_output {
                outputs.push(named("grad_features", recording.sparse_to_dense_backward(grad_output, &input.sites)?));
            }
            Ok(outputs)
        })
    }

    let options = &["batch_size", "spatial_shape", "duplicates"];
    let args = Arguments::new(case, &Signature { inputs: &["coords", "features", "grad_output"], options })?;
    if args.is_f16("features") { of::<f16>(&args, target) } else { of::<f32>(&args, target) }
}

pub fn dense_to_sparse<'a>(case: &'a Case, target: Target<'_>) -> Result<Call<'a>> {
    fn of<'a, T: Float>(args: &Arguments<'a>, target: Target<'_>) -> Result<Call<'a>> {
        let dense = args.input::<T, IxDyn>("dense")?;
        let grad_output = args.has("grad_output").then(|| args.input::<T, Ix2>("grad_output")).transpose()?;
        let Some(device) = target.device() else {
            return Call::on_cpu(move |_| {
                let found = cpu::dense_to_sparse(&dense)?;
                let mut outputs = sparse_outputs(&found.sites, found.features);
                if let Some(grad_output) = &grad_output {
                    outputs.push(named("grad_dense", cpu::dense_to_sparse_backward(grad_output, &found.sites)?));
                }
                Ok(outputs)
            });
        };
        let dense = device.upload(&dense)?;
        let grad_output = grad_output.map(|grad_output| device.upload(&grad_output)).transpose()?;
        Call::on(device, move |recording, _| {
            let found = recording.dense_to_sparse(&dense)?;
            let mut outputs = sparse_outputs(&found.sites, found.features);
            if let Some(grad_output) = &grad_output {
                outputs.push(named("grad_dense", recording.dense_to_sparse_backward(grad_output, &found.sites)?));
            }
            Ok(outputs)
        })
    }

    let args = Arguments::new(case, &Signature { inputs: &["dense", "grad_output"], options: &[] })?;
    if args.is_f16("dense") { of::<f16>(&args, target) } else { of::<f32>(&args, target) }
}

pub fn sites(args: &Arguments<'_>) -> Result<Sites> {
    let (batch_size, shape): (usize, Vec<usize>) = (args.required("batch_size")?, args.required("spatial_shape")?);
    Ok(Sites::new(args.integers("coords")?.into_owned(), batch_size, shape).duplicates(duplicates(args)?))
}

pub fn duplicates(args: &Arguments<'_>) -> Result<Duplicates> {
    Ok(args.choice("duplicates", &[("error", Duplicates::Error), ("first", Duplicates::First)])?.unwrap_or_default())
}

pub fn sparse_outputs(sites: &Sites<impl Output + Clone>, features: impl Output) -> Vec<Named> {
    vec![named("out_coords", sites.coords().clone()), named("output", features)]
}
