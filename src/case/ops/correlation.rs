use half::f16;
use ndarray::{ArrayView4, Ix1, Ix4, Ix5};

use crate::case::Case;
use crate::case::arguments::{Arguments, Signature};
use crate::case::run::{Call, Named, Output, Target, named};
use crate::element::Float;
use crate::error::{Result, invalid};
use crate::{CorrelationGradients, CorrelationMethod, CorrelationOptions, cpu};

fn grad_output<'a, T: Float>(args: &Arguments<'a>) -> Result<Option<ArrayView4<'a, T>>> {
    args.has("grad_output").then(|| args.input("grad_output")).transpose()
}

pub fn correlation_lookup<'a>(case: &'a Case, target: Target<'_>) -> Result<Call<'a>> {
    fn outputs<O: Output>(output: impl Output, grads: Option<Result<Vec<O>>>) -> Result<Vec<Named>> {
        let grads = grads.transpose()?.into_iter().flatten().enumerate();
        let grads = grads.map(|(level, grad)| named(format!("grad_volume.{level}"), grad));
        Ok(grads.chain([named("output", output)]).collect())
    }

    fn of<'a, T: Float>(args: &Arguments<'a>, target: Target<'_>) -> Result<Call<'a>> {
        let radius: usize = args.required("radius")?;
        let (volumes, coords) = (args.inputs::<T, Ix5>("volume")?, args.input::<f32, Ix4>("coords")?);
        let planes: Vec<_> = volumes.iter().map(|volume| [volume.dim().3, volume.dim().4]).collect();
        let grad = grad_output::<T>(args)?;
        let Some(device) = target.device() else {
            return Call::on_cpu(move |_| {
                let output = cpu::correlation_lookup(&volumes, &coords, radius)?;
                outputs(output, grad.map(|grad| cpu::correlation_lookup_backward(&grad, &planes, &coords, radius)))
            });
        };
        let volumes = volumes.iter().map(|volume| device.upload(volume)).collect::<Result<Vec<_>>>()?;
        let (coords, grad) = (device.upload(&coords)?, grad.map(|grad| device.upload(&grad)).transpose()?);
        Call::on(device, move |recording, _| {
            let output = recording.correlation_lookup(&volumes, &coords, radius)?;
            outputs(
                output,
                grad.as_ref().map(|grad| recording.correlation_lookup_backward(grad, &planes, &coords, radius)),
            )
        })
    }

    let args =
        Arguments::new(case, &Signature { inputs: &["volume.N", "coords", "grad_output"], options: &["radius"] })?;
    if args.is_f16("volume.0") { of::<f16>(&args, target) } else { of::<f32>(&args, target) }
}

pub fn correlation<'a>(case: &'a Case, target: Target<'_>) -> Result<Call<'a>> {
    fn outputs<O: Output>(output: O, grads: Option<Result<CorrelationGradients<O>>>) -> Result<Vec<Named>> {
        let grads = grads.transpose()?.into_iter();
        let grads = grads.flat_map(|grads| [named("grad_fmap1", grads.fmap1), named("grad_fmap2", grads.fmap2)]);
        Ok(grads.chain([named("output", output)]).collect())
    }

    fn of<'a, T: Float>(args: &Arguments<'a>, target: Target<'_>) -> Result<Call<'a>> {
        let options = correlation_options(args)?;
        let (fmap1, fmap2) = (args.input::<T, Ix4>("fmap1")?, args.input::<T, Ix4>("fmap2")?);
        let (coords, grad) = (args.input::<f32, Ix4>("coords")?, grad_output::<T>(args)?);
        let Some(device) = target.device() else {
            return Call::on_cpu(move |_| {
                let output = cpu::correlation(&fmap1, &fmap2, &coords, options.clone())?;
                outputs(
                    output,
                    grad.map(|grad| cpu::correlation_backward(&grad, &fmap1, &fmap2, &coords, options.clone())),
                )
            });
        };
        let (fmap1, fmap2, coords) = (device.upload(&fmap1)?, device.upload(&fmap2)?, device.upload(&coords)?);
        let grad = grad.map(|grad| device.upload(&grad)).transpose()?;
        Call::on(device, move |recording, _| {
            let output = recording.correlation(&fmap1, &fmap2, &coords, options.clone())?;
            let backward = |grad| recording.correlation_backward(grad, &fmap1, &fmap2, &coords, options.clone());
            outputs(output, grad.as_ref().map(backward))
        })
    }

    let signature = Signature {
        inputs: &["fmap1", "fmap2", "coords", "ii", "jj", "grad_output"],
        options: &["radius", "levels", "scale", "method", "volume_budget"],
    };
    let args = Arguments::new(case, &signature)?;
    if args.is_f16("fmap1") { of::<f16>(&args, target) } else { of::<f32>(&args, target) }
}

fn correlation_options(args: &Arguments<'_>) -> Result<CorrelationOptions> {
    use CorrelationMethod::{Auto, OnDemand, Volume};
    let method = args.choice("method", &[("auto", Auto), ("volume", Volume), ("on_demand", OnDemand)])?;
    let options = CorrelationOptions::new(args.required("radius")?, args.required("levels")?);
    let options = args.set(options.method(method.unwrap_or_default()), "scale", CorrelationOptions::scale)?;
    let options = args.set(options, "volume_budget", CorrelationOptions::volume_budget)?;
    if !args.has("ii") && !args.has("jj") {
        return Ok(options);
    }
    let frames = |name: &str| -> Result<Vec<usize>> {
        let frame =
            |&number: &i32| number.try_into().map_err(|_| invalid!("{name} must not be negative, but has {number}"));
        args.integers::<Ix1>(name)?.iter().map(frame).collect()
    };
    Ok(options.frames(frames("ii")?, frames("jj")?))
}
