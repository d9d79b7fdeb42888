//! Generated cases, for the demo and the self-test.

use anyops::Error;
use anyops::case::{Case, Target};
use anyops::ndarray::{Array2, Axis, concatenate, s};
use anyops_synthetic::Generator;

const IMAGE: [f32; 2] = [1344.0, 800.0];

pub struct Workload {
    pub description: String,
    pub case: Case,
}

/// One op of each family, at about a real model's size.
pub fn for_demo() -> Vec<Workload> {
    main_ops(&mut Generator::new(0), 4)
}

/// A small case of every op that has kernels of its own, with the backward pass where there is one.
pub fn for_self_test() -> Vec<Case> {
    let generator = &mut Generator::new(0);
    let main_ops = main_ops(generator, 1).into_iter().map(|workload| workload.case);
    main_ops
        .chain(region_ops(generator))
        .chain(box_ops(generator))
        .chain(sparse_ops(generator))
        .chain([correlation(generator)])
        .collect()
}

fn main_ops(generator: &mut Generator, scale: usize) -> Vec<Workload> {
    let (rois, channels) = (64 * scale, 16 * scale * scale);
    let roi_align = Case::new("roi_align", r#"{"output_size": [7, 7], "spatial_scale": 0.0625, "aligned": true}"#)
        .with_input("features", &generator.noise((1, channels, 50, 84)))
        .with_input("rois", &generator.rois(rois, 1, IMAGE, 32.0..600.0));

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

fn region_ops(generator: &mut Generator) -> [Case; 4] {
    let (fine, coarse) = (generator.noise((1, 3, 10, 12)), generator.noise((1, 3, 5, 6)));
    let (rois, gradient) = (generator.rois(8, 1, [12.0, 10.0], 2.0..9.0), generator.noise((8, 3, 3, 3)));
    let rotated = concatenate![Axis(1), rois, generator.noise((8, 1))];
    let case = |op, more: &str| {
        Case::new(op, &format!(r#"{{"output_size": [3, 3] {more}}}"#))
            .with_input("rois", &rois)
            .with_input("grad_output", &gradient)
    };
    let pyramid =
        case("multi_scale_roi_align", r#", "spatial_scales": [1, 0.5], "canonical_size": 5, "canonical_level": 1"#);
    [
        pyramid.with_input("features.0", &fine).with_input("features.1", &coarse),
        case("roi_align_rotated", "").with_input("features", &fine).with_input("rois", &rotated),
        case("roi_pool", "").with_input("features", &fine),
        case("crop_and_resize", r#", "dialect": "neural_motifs""#).with_input("features", &fine),
    ]
}

fn box_ops(generator: &mut Generator) -> [Case; 7] {
    let ((upright, scores), (rotated, _)) = (generator.detections(60), generator.rotated_detections(60));
    let suppress = |op, boxes: &Array2<f32>| {
        Case::new(op, r#"{"iou_threshold": 0.3}"#).with_input("boxes", boxes).with_input("scores", &scores)
    };
    let measure = |op, boxes: &Array2<f32>| Case::new(op, "{}").with_input("a", boxes).with_input("b", boxes);
    [
        suppress("nms_rotated", &rotated),
        suppress("soft_nms", &upright),
        measure("box_iou", &upright),
        measure("box_iou_rotated", &rotated),
        Case::new("boxes_from_centres", "{}").with_input("boxes", &rotated.slice(s![.., ..4])),
        Case::new("boxes_to_rois", "{}").with_input("boxes", &upright),
        Case::new("gather_rows", "{}").with_input("source", &upright).with_input("rows", &generator.labels(9, 60)),
    ]
}

fn sparse_ops(generator: &mut Generator) -> [Case; 5] {
    let coords = generator.voxels(200, 1, &[8, 12, 12]);
    let features = generator.noise((coords.nrows(), 8));
    let case = |op, more: &str| {
        let options = format!(r#"{{"batch_size": 1, "spatial_shape": [8, 12, 12] {more}}}"#);
        Case::new(op, &options).with_input("coords", &coords).with_input("features", &features)
    };
    let cells =
        r#"{"voxel_size": [0.2, 0.2, 0.5], "range": [-1, -1, -1, 1, 1, 1], "max_points": 3, "max_voxels": 200}"#;
    let convolution = case("sparse_conv", r#", "kind": "submanifold""#)
        .with_input("weight", &(generator.noise((8, 3, 3, 3, 8)) / 8.0));
    [
        Case::new("voxelize", cells).with_input("points", &generator.noise((500, 4))),
        convolution.with_input("grad_output", &(generator.noise(features.dim()) / 8.0)),
        case("sparse_max_pool", r#", "kernel_size": [2, 2, 2], "stride": [2, 2, 2]"#),
        case("sparse_to_dense", ""),
        Case::new("dense_to_sparse", "{}").with_input("dense", &generator.noise((1, 2, 9, 9)).round()),
    ]
}

fn correlation(generator: &mut Generator) -> Case {
    Case::new("correlation", r#"{"radius": 1, "levels": 2, "method": "on_demand"}"#)
        .with_input("fmap1", &generator.noise((1, 16, 8, 10)))
        .with_input("fmap2", &generator.noise((1, 16, 8, 10)))
        .with_input("coords", &generator.flow(1, 8, 10))
        .with_input("grad_output", &generator.noise((1, 18, 8, 10)))
}

/// Runs a case on `target` and on the CPU, and describes how the outputs differ.
pub fn differences_from_reference(case: &Case, target: Target<'_>) -> Result<Vec<String>, Error> {
    let reference = case.prepare(Target::Cpu)?.outputs()?;
    let checked = reference.iter().fold(case.clone(), |case, (name, value)| case.with_expected(name, value.clone()));
    let mismatches = checked.mismatches(&case.prepare(target)?.outputs()?)?;
    Ok(mismatches.iter().map(ToString::to_string).collect())
}
