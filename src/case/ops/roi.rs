use half::f16;
use ndarray::{Ix2, Ix4};

use crate::case::Case;
use crate::case::arguments::{Arguments, Signature};
use crate::case::run::{Call, Target, named};
use crate::element::Float;
use crate::error::Result;
use crate::{RoiAlignOptions, cpu};

pub fn roi_align<'a>(case: &'a Case, target: Target<'_>) -> Result<Call<'a>> {
    fn of<'a, T: Float>(args: &Arguments<'a>, options: RoiAlignOptions, target: Target<'_>) -> Result<Call<'a>> {
        let (features, rois) = (args.input::<T, Ix4>("features")?, args.input::<f32, Ix2>("rois")?);
        let Some(device) = target.device() else {
            return Call::on_cpu(move |_| {
                Ok(vec![named("output", cpu::roi_align(&features, &rois, options.clone())?)])
            });
        };
        let (features, rois) = (target.upload_maps(device, &features)?, device.upload(&rois)?);
        Call::on(device, move |recording, _| {
            Ok(vec![named("output", recording.roi_align(&features, &rois, options.clone())?)])
        })
    }

    let options = &["output_size", "spatial_scale", "sampling_ratio", "aligned", "mode"];
    let args = Arguments::new(case, &Signature { inputs: &["features", "rois"], options })?;
    args.choice("mode", &[("avg", ())])?;
    let options = RoiAlignOptions::new(args.required("output_size")?);
    let options = args.set(options, "spatial_scale", RoiAlignOptions::spatial_scale)?;
    let options = args.set(options, "sampling_ratio", RoiAlignOptions::sampling_ratio)?;
    let options = args.set(options, "aligned", RoiAlignOptions::aligned)?;
    if args.is_f16("features") { of::<f16>(&args, options, target) } else { of::<f32>(&args, options, target) }
}
