//! Each op's names in a case file, and its call.

use std::collections::HashMap;

use half::f16;
use ndarray::{CowArray, Ix1, Ix2, Ix4, Ix5};

use super::Case;
use super::arguments::{Arguments, Signature, with_rank};
use super::run::{Call, Named, Output, Target, named};
use crate::element::Float;
use crate::error::{Result, invalid};
use crate::{ConvKind, Duplicates, NmsOptions, NmsOutput, PairsOptions, PairsOutput, RoiAlignOptions, cpu};

type Prepare = for<'a> fn(&'a Case, Target<'_>) -> Result<Call<'a>>;

const OPS: [(&str, Prepare); 4] = [
    ("roi_align", roi_align),
    ("nms", nms),
    ("indice_pairs", indice_pairs),
    ("correlation_lookup", correlation_lookup),
];

pub(super) fn prepare<'a>(case: &'a Case, target: Target<'_>) -> Result<Call<'a>> {
    let unknown = || invalid!("there is no op {:?}; the ops are {}", case.op(), OPS.map(|(name, _)| name).join(", "));
    let (_, prepare) = OPS.iter().find(|(name, _)| *name == case.op()).ok_or_else(unknown)?;
    prepare(case, target)
}

fn roi_align<'a>(case: &'a Case, target: Target<'_>) -> Result<Call<'a>> {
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

fn nms<'a>(case: &'a Case, target: Target<'_>) -> Result<Call<'a>> {
    fn outputs<T: Output>(found: NmsOutput<T>) -> Vec<Named> {
        [named("keep", found.keep)].into_iter().chain(found.owner.map(|owner| named("owner", owner))).collect()
    }

    let options = &["iou_threshold", "offset", "inclusive", "score_threshold", "max_output"];
    let args = Arguments::new(case, &Signature { inputs: &["boxes", "scores", "groups"], options })?;
    let options = NmsOptions::new(args.required("iou_threshold")?);
    let options = args.set(options, "offset", NmsOptions::offset)?;
    let options = args.set(options, "inclusive", NmsOptions::inclusive)?;
    let options = args.set(options, "score_threshold", NmsOptions::score_threshold)?;
    let options = args.set(options, "max_output", NmsOptions::max_output)?;
    let expects_owner = case.expected().any(|(name, _)| name == "owner");
    let options = move |is_timed: bool| options.clone().owner(expects_owner || !is_timed);

    let boxes = args.input::<f32, Ix2>("boxes")?;
    let scores = args.has("scores").then(|| args.input::<f32, Ix1>("scores")).transpose()?;
    let groups = args.has("groups").then(|| group_labels(&args)).transpose()?;
    let Some(device) = target.device() else {
        return Call::on_cpu(move |is_timed| {
            cpu::nms(&boxes, scores.as_deref(), groups.as_deref(), options(is_timed)).map(outputs)
        });
    };
    let boxes = device.upload(&boxes)?;
    let scores = scores.map(|scores| device.upload(&scores)).transpose()?;
    let groups = groups.map(|groups| device.upload(&groups)).transpose()?;
    Call::on(device, move |recording, is_timed| {
        recording.nms(&boxes, scores.as_ref(), groups.as_ref(), options(is_timed)).map(outputs)
    })
}

/// Groups are only compared for equality, so labels that need 64 bits can be numbered afresh.
fn group_labels<'a>(args: &Arguments<'a>) -> Result<CowArray<'a, i32, Ix1>> {
    args.integers("groups").or_else(|error| {
        let labels = with_rank::<_, Ix1>("groups", args.value("groups")?.view_i64().ok_or(error)?)?;
        let numbers: HashMap<i64, i32> = labels.iter().copied().zip(0..).collect();
        Ok(labels.map(|label| numbers[label]).into())
    })
}

fn indice_pairs<'a>(case: &'a Case, target: Target<'_>) -> Result<Call<'a>> {
    fn outputs(found: PairsOutput<impl Output, impl Output, impl Output>) -> Vec<Named> {
        vec![
            named("out_coords", found.out_coords),
            named("pair_counts", found.pair_counts),
            named("pairs", found.pairs),
        ]
    }

    let options = &[
        "batch_size",
        "spatial_shape",
        "kernel_size",
        "stride",
        "padding",
        "dilation",
        "output_padding",
        "kind",
        "duplicates",
    ];
    let args = Arguments::new(case, &Signature { inputs: &["coords"], options })?;
    let kinds =
        [("submanifold", ConvKind::Submanifold), ("regular", ConvKind::Regular), ("transposed", ConvKind::Transposed)];
    let kind = args.choice("kind", &kinds)?.ok_or_else(|| invalid!("indice_pairs needs the option kind"))?;
    let duplicates = args.choice("duplicates", &[("error", Duplicates::Error), ("first", Duplicates::First)])?;
    let options =
        PairsOptions::new(kind, args.required::<Vec<_>>("kernel_size")?).duplicates(duplicates.unwrap_or_default());
    let options = args.set::<_, Vec<_>>(options, "stride", PairsOptions::stride)?;
    let options = args.set::<_, Vec<_>>(options, "padding", PairsOptions::padding)?;
    let options = args.set::<_, Vec<_>>(options, "dilation", PairsOptions::dilation)?;
    let options = args.set::<_, Vec<_>>(options, "output_padding", PairsOptions::output_padding)?;
    let (batch_size, shape): (usize, Vec<usize>) = (args.required("batch_size")?, args.required("spatial_shape")?);

    let coords = args.integers::<Ix2>("coords")?;
    let Some(device) = target.device() else {
        return Call::on_cpu(move |_| cpu::indice_pairs(&coords, batch_size, &shape, options.clone()).map(outputs));
    };
    let coords = device.upload(&coords)?;
    Call::on(device, move |recording, _| {
        recording.indice_pairs(&coords, batch_size, &shape, options.clone()).map(outputs)
    })
}

fn correlation_lookup<'a>(case: &'a Case, target: Target<'_>) -> Result<Call<'a>> {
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
