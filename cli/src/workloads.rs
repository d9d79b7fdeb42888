//! Generated cases.

use std::path::Path;

use anyops::Error;
use anyops::case::{Case, Target};
use anyops::catalog::OPS;
use anyops_synthetic::Generator;

const IMAGE: [f32; 2] = [1344.0, 800.0];

pub struct Workload {
    pub description: String,
    pub case: Case,
}

/// One op of each family, at about a real model's size.
pub fn for_demo() -> Vec<Workload> {
    let generator = &mut Generator::new(0);
    let (rois, channels) = (256, 256);
    let roi_align = Case::new("roi_align", r#"{"output_size": [7, 7], "spatial_scale": 0.0625, "aligned": true}"#)
        .with_input("features", &generator.noise((1, channels, 50, 84)))
        .with_input("rois", &generator.rois(rois, 1, IMAGE, 32.0..600.0));

    let (boxes, scores) = generator.detections(12_000);
    let nms = Case::new("nms", r#"{"iou_threshold": 0.7}"#).with_input("boxes", &boxes).with_input("scores", &scores);

    let voxels = generator.voxels(16_000, 1, &[41, 1600, 1408]);
    let downsample = r#"{"kind": "regular", "batch_size": 1, "spatial_shape": [41, 1600, 1408],
        "kernel_size": [3, 3, 3], "stride": [2, 2, 2], "padding": [1, 1, 1]}"#;
    let pairs = Case::new("indice_pairs", downsample).with_input("coords", &voxels);

    let (height, width) = (48, 64);
    let mut lookup =
        Case::new("correlation_lookup", r#"{"radius": 4}"#).with_input("coords", &generator.flow(1, height, width));
    for level in 0..4 {
        let volume = generator.noise((1, height, width, height >> level, width >> level));
        lookup = lookup.with_input(&format!("volume.{level}"), &volume);
    }

    vec![
        Workload { description: format!("{rois} ROIs, {channels}×50×84 map"), case: roi_align },
        Workload { description: format!("{} boxes", boxes.nrows()), case: nms },
        Workload { description: format!("{} voxels, stride 2", voxels.nrows()), case: pairs },
        Workload { description: format!("{height}×{width} pixels, 4 levels"), case: lookup },
    ]
}

pub fn write_samples(folder: &Path) -> Result<(), Error> {
    for op in OPS {
        for (number, case) in Case::samples(op)?.into_iter().enumerate() {
            case.with_reference_answers()?.write(folder.join(format!("{}-{number:02}.safetensors", op.name)))?;
        }
    }
    Ok(())
}

/// Runs a case on `target` and on the CPU, and describes how the outputs differ.
pub fn differences_from_reference(case: &Case, target: Target<'_>) -> Result<Vec<String>, Error> {
    let checked = case.clone().with_reference_answers()?;
    let mismatches = checked.mismatches(&case.prepare(target)?.outputs()?)?;
    Ok(mismatches.iter().map(ToString::to_string).collect())
}
