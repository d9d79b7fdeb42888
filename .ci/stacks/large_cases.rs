//! Usage: large_cases FOLDER. Writes cases for the kernels that the ops' small samples do not reach.
//!
//! Those in FOLDER/cramped need buffers of 512 KiB to get there.

use std::error::Error;
use std::path::PathBuf;

use anyops::case::Case;
use anyops::f16;
use anyops::ndarray::{Array2, Array4, Axis, array, concatenate};
use anyops_synthetic::Generator;

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("there is no folder")?);
    std::fs::create_dir_all(folder.join("cramped"))?;
    let write =
        |name: &str, case: Case| case.with_reference_answers()?.write(folder.join(name).with_extension("safetensors"));
    let random = &mut Generator::new(0);

    let mut pool = |op, more: &str, features: [usize; 4], rois: Array2<f32>| {
        let case = Case::new(op, &format!(r#"{{"output_size": 7{more}}}"#));
        case.with_input("features", &random.noise(features)).with_input("rois", &rois)
    };
    let (huge, turned) = (array![[0.0, 0.0, 0.0, 560.0, 560.0]], array![[0.0, 40.0, 40.0, 560.0, 560.0, 0.3]]);
    let many = Generator::new(1).rois(40, 1, [12.0, 12.0], 3.0..9.0);
    let many_turned = concatenate![Axis(1), many, Array2::from_elem((40, 1), 0.3)];
    write("large-roi-of-many-channels", pool("roi_align", "", [1, 1340, 80, 80], huge.clone()))?;
    let gradient = Generator::new(1).noise((1, 2, 7, 7));
    write("large-roi-max", pool("roi_pool", "", [1, 2, 300, 300], huge).with_input("grad_output", &gradient))?;
    write("large-roi-rotated", pool("roi_align_rotated", "", [1, 2, 80, 80], turned))?;
    write("many-rois", pool("roi_align", "", [1, 16, 12, 12], many.clone()))?;
    let gradient = Generator::new(1).noise((40, 16, 7, 7));
    write("many-rois-max", pool("roi_pool", "", [1, 16, 12, 12], many).with_input("grad_output", &gradient))?;
    write("many-rois-rotated", pool("roi_align_rotated", "", [1, 16, 12, 12], many_turned))?;
    let one = array![[0.0, 1.0, 2.0, 9.0, 11.0]];
    write("one-roi-small-map", pool("roi_align", "", [1, 32, 12, 12], one.clone()))?;
    write("one-roi-wide-map", pool("roi_align", "", [1, 4, 64, 64], one))?;

    let sites = random.voxels(32_768, 1, &[300, 300]);
    let features = random.noise((sites.nrows(), 16));
    for (name, channels) in [("wide-layer", 64), ("cramped/wide-layer", 64), ("cramped/narrow-layer", 8)] {
        let layer =
            Case::new("sparse_conv", r#"{"kind": "submanifold", "batch_size": 1, "spatial_shape": [300, 300]}"#);
        let layer = layer.with_input("coords", &sites).with_input("features", &features);
        write(name, layer.with_input("weight", &(random.noise((channels, 3, 3, 16)) / 8.0)))?;
    }
    let few = random.voxels(300, 1, &[30, 30]);
    let mut halves = |shape: &[usize]| (random.noise(shape) / 8.0).mapv(f16::from_f32);
    let layer = Case::new("sparse_conv", r#"{"kind": "submanifold", "batch_size": 1, "spatial_shape": [30, 30]}"#);
    let layer = layer.with_input("coords", &few).with_input("features", &halves(&[few.nrows(), 64]));
    // Sums in another order may round to the next f16.
    let layer = layer.with_input("weight", &halves(&[48, 3, 3, 64])).with_tolerance(1e-5, 1e-3);
    write("wide-layer-in-training", layer.with_input("grad_output", &halves(&[few.nrows(), 48])))?;
    let vast = r#"{"kind": "regular", "batch_size": 1, "spatial_shape": [1000000, 1000000], "kernel_size": 3}"#;
    write("vast-grid", Case::new("indice_pairs", vast).with_input("coords", &random.voxels(300, 1, &[30, 30])))?;

    // Enough pixels for large tiles, and samples that crowd on one cell.
    let noise = |seed, shape: [usize; 4]| Generator::new(seed).noise(shape);
    let offsets = Array4::from_shape_fn((2, 2, 81, 80), |(image, axis, y, x)| 0.25 - (image * [y, x][axis]) as f32);
    let layer = Case::new("deform_conv", "{}").with_input("features", &noise(0, [2, 68, 81, 80]));
    let layer = layer.with_input("offsets", &offsets).with_input("weight", &(noise(1, [68, 68, 1, 1]) / 8.0));
    write("wide-deformable-layer", layer.with_input("grad_output", &(noise(2, [2, 68, 81, 80]) / 64.0)))?;
    // So many samples are sorted with a scan.
    let layer = Case::new("deform_conv", "{}").with_input("features", &noise(0, [1, 1, 176, 176]));
    let layer = layer.with_input("offsets", &Array4::from_elem((1, 18, 174, 174), 0.25_f32));
    let layer = layer.with_input("weight", &(noise(1, [1, 1, 3, 3]) / 8.0));
    write("many-deformable-samples", layer.with_input("grad_output", &(noise(2, [1, 1, 174, 174]) / 256.0)))?;

    let nms = |op, (boxes, scores)| {
        Case::new(op, r#"{"iou_threshold": 0.5}"#).with_input("boxes", &boxes).with_input("scores", &scores)
    };
    write("many-boxes", nms("nms", random.detections(10_500)))?;
    write("cramped/many-boxes", nms("nms", random.detections(5000)))?;
    write("cramped/many-rotated-boxes", nms("nms_rotated", random.rotated_detections(5000)))?;

    // From the centre of a sphere no tree helps, nor among slanting needles whose bounds all overlap.
    let points = random.noise((33_000, 3));
    let points = &points / &points.pow2().sum_axis(Axis(1)).sqrt().insert_axis(Axis(1));
    let queries = array![[0.0_f32, 0.0, 0.0], [0.3, 0.3, 0.1], [1.0, -1.0, 0.0]];
    let sphere = |op, options| Case::new(op, options).with_input("points", &points).with_input("queries", &queries);
    write("sphere-nearest", sphere("nearest_neighbours", "{}"))?;
    write("sphere-ball", sphere("ball_query", r#"{"radius": 0.9999999, "max_points": 20}"#))?;
    let needle = |row: u16| [0.0, f32::from((row + 2) % 50), 0.0, 200.0, 0.1, 1.0, std::f32::consts::FRAC_PI_4];
    let needles = Array2::from((0..20_000).map(needle).collect::<Vec<_>>());
    let points = concatenate![Axis(0), queries, random.noise((250, 3)) + 500.0];
    for op in ["points_in_boxes", "box_members"] {
        write(
            &format!("needles-{op}"),
            Case::new(op, "{}").with_input("points", &points).with_input("boxes", &needles),
        )?;
    }
    Ok(())
}
