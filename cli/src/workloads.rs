//! Generated cases of each op, for the demo and the self-test.

use anyops::Error;
use anyops::case::{Case, Target};
use anyops_synthetic::Generator;

#[derive(Clone, Copy)]
pub enum Size {
    Quick = 1,
    Demo = 4,
}

pub struct Workload {
    pub description: String,
    pub case: Case,
}

pub fn generate(size: Size) -> Vec<Workload> {
    let (mut generator, scale) = (Generator::new(0), size as usize);

    let (rois, channels) = (64 * scale, 16 * scale * scale);
    let roi_align = Case::new("roi_align", r#"{"output_size": [7, 7], "spatial_scale": 0.0625, "aligned": true}"#)
        .with_input("features", &generator.noise((1, channels, 50, 84)))
        .with_input("rois", &generator.rois(rois, 1, [1344.0, 800.0], 32.0..600.0));

    let (boxes, scores) = generator.detections(750 * scale * scale);
    let nms = Case::new("nms", r#"{"iou_threshold": 0.7}"#).with_input("boxes", &boxes).with_input("scores", &scores);

    let voxels = generator.voxels(1000 * scale * scale, 1, &[41, 1600, 1408]);
    let downsample = r#"{"kind": "regular", "batch_size": 1, "spatial_shape": [41, 1600, 1408],
        "kernel_size": [3, 3, 3], "stride": [2, 2, 2], "padding": [1, 1, 1]}"#;
    let pairs = Case::new("indice_pairs", downsample).with_input("coords", &voxels);

    let (height, width) = (12 * scale, 16 * scale);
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

/// Runs a case on `target` and on the CPU, and describes how the outputs differ.
pub fn differences_from_reference(case: &Case, target: Target<'_>) -> Result<Vec<String>, Error> {
    let reference = case.prepare(Target::Cpu)?.outputs()?;
    let checked = reference.iter().fold(case.clone(), |case, (name, value)| case.with_expected(name, value.clone()));
    let mismatches = checked.mismatches(&case.prepare(target)?.outputs()?)?;
    Ok(mismatches.iter().map(ToString::to_string).collect())
}
