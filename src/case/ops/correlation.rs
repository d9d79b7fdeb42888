use half::f16;
use ndarray::{Ix4, Ix5};

use crate::case::Case;
use crate::case::arguments::{Arguments, Signature};
use crate::case::run::{Call, Target, named};
use crate::cpu;
use crate::element::Float;
use crate::error::Result;

pub fn correlation_lookup<'a>(case: &'a Case, target: Target<'_>) -> Result<Call<'a>> {
    fn of<'a, T: Float>(args: &Arguments<'a>, target: Target<'_>) -> Result<Call<'a>> {
        let radius: usize = args.required("radius")?;
        let (volumes, coords) = (args.inputs::<T, Ix5>("volume")?, args.input::<f32, Ix4>("coords")?);
        let Some(device) = target.device() else {
            return Call::on_cpu(move |_| {
                Ok(vec![named("output", cpu::correlation_lookup(&volumes, &coords, radius)?)])
            });
        };
        let volumes = volumes.iter().map(|volume| device.upload(volume)).collect::<Result<Vec<_>>>()?;
        let coords = device.upload(&coords)?;
        Call::on(device, move |recording, _| {
            Ok(vec![named("output", recording.correlation_lookup(&volumes, &coords, radius)?)])
        })
    }

    let args = Arguments::new(case, &Signature { inputs: &["volume.N", "coords"], options: &["radius"] })?;
    if args.is_f16("volume.0") { of::<f16>(&args, target) } else { of::<f32>(&args, target) }
}
