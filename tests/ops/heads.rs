//! A detector's head, from raw output to results.

use anyops::ndarray::{Array2, Array3, Array4, ArrayRef, ArrayView, Dimension, array, s};
use anyops::{
    DetectOptions, Detections, DeviceOptions, ErrorKind, Letterbox, MultiScaleOptions, NmsOptions, ProposalOptions,
    cpu, f16,
};
use anyops_synthetic::Generator;
use proptest::prelude::*;

use crate::common::{
    Feature, assert_close, assert_refused, assert_same, both_devices, device, odd_float, open, seeded,
};

/// Boxes in a square of `side`, with scores in sixteenths, so that many are equal.
fn head(seed: u64, shape: (usize, usize, usize), side: f32) -> Array3<f32> {
    let mut head = Generator::new(seed).noise(shape);
    head.slice_mut(s![.., ..2, ..]).mapv_inplace(|noise| side * noise.abs());
    head.slice_mut(s![.., 2..4, ..]).mapv_inplace(|noise| 30.0 + 20.0 * noise);
    head.slice_mut(s![.., 4.., ..]).mapv_inplace(|noise| (16.0 * noise).round() / 16.0);
    head
}

#[track_caller]
fn assert_same_floats<D: Dimension>(got: &ArrayRef<f32, D>, wanted: &ArrayRef<f32, D>) {
    let [got, wanted] = [got, wanted].map(|values| values.mapv(|value| (!value.is_nan()).then_some(value)));
    assert_same(&got, &wanted);
}

fn check_detect<T: Feature>(head: &ArrayRef<T, anyops::ndarray::Ix3>, options: DetectOptions) -> Detections {
    let wanted = cpu::detect(head, options.clone()).unwrap();
    for device in both_devices() {
        let got = device.detect(head, options.clone()).unwrap();
        assert_same(&got.counts, &wanted.counts);
        assert_same(&got.classes, &wanted.classes);
        assert_same_floats(&got.scores, &wanted.scores);
        assert_same_floats(&got.rois, &wanted.rois);
        assert_same_floats(&got.boxes, &wanted.boxes);
        assert_same_floats(&got.coefficients, &wanted.coefficients);
    }
    wanted
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn detections_are_the_references(
        (seed, images, classes, masks) in (any::<u64>(), 1..4_usize, 1..6_usize, 0..4_usize),
        anchors in prop_oneof![1..9_usize, 250..262_usize, 2040..2060_usize],
        (by_class, max_output) in (any::<bool>(), prop_oneof![1..5_usize, 250..600_usize]),
        (score_threshold, iou_threshold) in (-0.5..0.9_f32, 0.0..0.9_f32),
    ) {
        let head = head(seed, (images, 4 + classes + masks, anchors), 300.0);
        let letterboxes = (0..images).map(|image| Letterbox::centred([333, 200 + 150 * image], [320, 320]));
        let options = DetectOptions::new().masks(masks).by_class(by_class).max_output(max_output).letterboxes(letterboxes);
        let options = options.score_threshold(score_threshold).iou_threshold(iou_threshold);
        let found = check_detect(&head, options.clone());
        prop_assert_eq!(&check_detect(&head.view().permuted_axes([0, 2, 1]), options.clone().transposed(true)), &found);
        check_detect(&head.mapv(f16::from_f32), options);
    }

    #[test]
    fn odd_heads_give_the_references_detections(anchors in prop::collection::vec(prop::array::uniform7(odd_float()), 1..80)) {
        let head = Array2::from(anchors).insert_axis(anyops::ndarray::Axis(0));
        check_detect(&head, DetectOptions::new().transposed(true).masks(1).score_threshold(-1.0));
    }
}

#[test]
fn the_cap_holds_for_each_image_and_suppression_for_each_class() {
    let mut head = head(1, (3, 84, 3000), 3000.0);
    head.slice_mut(s![1, 4.., ..]).fill(0.0);
    assert_eq!(check_detect(&head, DetectOptions::new()).counts, array![300, 0, 300]);

    let twins = array![[[5.0_f32, 5.0], [5.0, 5.0], [4.0, 4.0], [4.0, 4.0], [0.9, 0.1], [0.1, 0.8]]];
    assert_eq!(check_detect(&twins, DetectOptions::new()).classes, array![0, 1]);
    assert_eq!(check_detect(&twins, DetectOptions::new().by_class(false)).classes, array![0]);
}

#[test]
fn a_long_chain_of_suppression_is_followed() {
    let chain = Array3::from_shape_fn((1, 5, 1500), |(_, channel, at)| {
        [3.0 * at as f32, 0.0, 10.0, 10.0, 1.0 - at as f32 / 4096.0][channel]
    });
    assert_eq!(check_detect(&chain, DetectOptions::new().max_output(usize::MAX)).counts, array![750]);
}

#[test]
fn heads_without_images_anchors_or_room_give_nothing() {
    for (shape, cap) in [((0, 6, 9), 5), ((2, 6, 0), 5), ((2, 6, 9), 0)] {
        let found = check_detect(&head(0, shape, 50.0), DetectOptions::new().masks(1).max_output(cap));
        assert_eq!((found.boxes.dim(), found.counts.len(), found.counts.sum()), ((0, 4), shape.0, 0));
    }
}

#[test]
fn bad_heads_are_refused_by_name() {
    let (head, options) = (head(0, (2, 7, 20), 50.0), DetectOptions::new);
    let boxed = Letterbox::centred([4, 4], [8, 8]);
    for (options, word) in [
        (options().masks(3), "at least one class"),
        (options().classes(3).transposed(true), "3 classes"),
        (options().iou_threshold(f32::NAN), "iou_threshold"),
        (options().score_threshold(f32::NAN), "score_threshold"),
        (options().letterboxes([boxed; 3]), "letterboxes"),
        (options().letterboxes([Letterbox::centred([0, 0], [8, 8])]), "letterboxes"),
    ] {
        assert_refused(device().detect(&head, options.clone()), cpu::detect(&head, options), &[word]);
    }
}

#[test]
fn masks_follow_detections_in_one_recording() {
    let (head, prototypes) = (head(2, (3, 4 + 2 + 8, 700), 200.0), Generator::new(2).noise((3, 8, 61, 57)));
    let options = DetectOptions::new().masks(8).score_threshold(0.9).max_output(100);
    let found = cpu::detect(&head, options.clone()).unwrap();
    let wanted = cpu::instance_masks(&prototypes, &found.coefficients, &found.rois, 0.25).unwrap();
    assert!((100..300).contains(&found.scores.len()) && wanted.sum() > 100.0);
    for device in both_devices() {
        let mut recording = device.record();
        let found = recording.detect(&device.upload(&head).unwrap(), options.clone()).unwrap();
        let prototypes = device.upload(&prototypes).unwrap();
        let masks = recording.instance_masks(&prototypes, &found.coefficients, &found.rois, 0.25).unwrap();
        recording.finish().unwrap();
        assert_close(&masks.download_as().unwrap(), &wanted);
    }

    let (coefficients, rois) = (Array2::zeros((1, 8)), array![[3.0, 0.0, 0.0, 9.0, 9.0]]);
    assert_refused(
        device().instance_masks(&prototypes, &coefficients, &rois, 0.25),
        cpu::instance_masks(&prototypes, &coefficients, &rois, 0.25),
        &["batch index", "row 0"],
    );
}

/// What a proposal network gives for images of 160 × 256, with three anchors in a cell.
struct Levels {
    scores: Vec<Array4<f32>>,
    deltas: Vec<Array4<f32>>,
    anchors: Vec<Array2<f32>>,
}

fn levels(seed: u64, images: usize, strides: &[usize]) -> Levels {
    let mut generator = Generator::new(seed);
    let mut maps = |planes, gain: f32| {
        strides.iter().map(|stride| generator.noise((images, planes, 160 / stride, 256 / stride)) * gain).collect()
    };
    let anchors = |&stride: &usize| {
        Array2::from_shape_fn((3 * (160 / stride) * (256 / stride), 4), |(row, side)| {
            let cell = [row / 3 % (256 / stride), row / 3 / (256 / stride)][side % 2];
            let reach = [[2.0, 4.0], [3.0, 3.0], [4.0, 2.0]][row % 3][side % 2];
            stride as f32 * (cell as f32 + if side < 2 { -reach } else { reach })
        })
    };
    Levels { scores: maps(3, 1.0), deltas: maps(12, 0.4), anchors: strides.iter().map(anchors).collect() }
}

fn views<T, D: Dimension>(arrays: &[anyops::ndarray::Array<T, D>]) -> Vec<ArrayView<'_, T, D>> {
    arrays.iter().map(|array| array.view()).collect()
}

#[test]
fn proposals_go_to_a_pyramid_in_one_recording() {
    let Levels { scores, deltas, anchors } = levels(3, 3, &[4, 8, 32]);
    let pyramid = [4, 8].map(|stride| Generator::new(3).noise((3, 6, 160 / stride, 256 / stride)));
    let pooling = MultiScaleOptions::new([3, 3], [0.25, 0.125]).canonical_size(120.0);
    let sizes = || ProposalOptions::new([[160, 256], [100, 200], [150, 90]]);
    let strict = sizes().min_size(12.0).score_threshold(0.9).weights([2.0, 2.0, 1.0, 1.0]).iou_threshold(0.3);
    for options in [sizes().max_candidates_per_level(300).max_output(270), strict] {
        let wanted = cpu::propose(&views(&scores), &views(&deltas), &views(&anchors), options.clone()).unwrap();
        assert!(wanted.counts.iter().all(|&count| count > 20));
        for device in both_devices() {
            let [scores, deltas, maps] = [&scores[..], &deltas, &pyramid]
                .map(|list| list.iter().map(|array| device.upload(array).unwrap()).collect::<Vec<_>>());
            let anchors: Vec<_> = anchors.iter().map(|array| device.upload(array).unwrap()).collect();
            let mut recording = device.record();
            let found = recording.propose(&scores, &deltas, &anchors, options.clone()).unwrap();
            let crops = recording.multi_scale_roi_align(&maps, &found.rois, pooling.clone()).unwrap();
            recording.finish().unwrap();

            assert_same(&found.counts.download_as().unwrap(), &wanted.counts);
            assert_same(&found.scores.download_as().unwrap(), &wanted.scores);
            let rois: Array2<f32> = found.rois.download_as().unwrap();
            // A corner near 0 is the difference of two lengths of the image's size.
            assert_close(&(&rois / 256.0), &(&wanted.rois / 256.0));
            let pooled = cpu::multi_scale_roi_align(&views(&pyramid), &rois, pooling.clone()).unwrap();
            assert_close(&crops.download_as().unwrap(), &pooled);
        }
    }
}

#[test]
fn anchors_that_are_not_finite_are_dropped() {
    let anchors =
        array![[0.0, 0.0, 8.0, 8.0], [20.0, 0.0, 28.0, 8.0], [40.0, 0.0, 48.0, 8.0], [f32::NAN, 0.0, 9.0, 9.0]];
    let (scores, mut deltas) = (array![[f32::NAN, 1.0, 2.0, 3.0]], Array3::zeros((1, 4, 4)));
    deltas[[0, 2, 0]] = f32::INFINITY;
    let (inputs, options) = (([scores.view()], [deltas.view()], [anchors.view()]), ProposalOptions::new([[64, 64]]));
    assert_eq!(cpu::propose(&inputs.0, &inputs.1, &inputs.2, options.clone()).unwrap().scores, array![1.0]);
    assert_eq!(device().propose(&inputs.0, &inputs.1, &inputs.2, options).unwrap().scores, array![1.0]);
}

#[test]
fn levels_that_do_not_fit_are_refused_by_name() {
    let Levels { scores, deltas, anchors } = levels(0, 2, &[16, 32]);
    let (scores, deltas, anchors) = (views(&scores), views(&deltas), views(&anchors));
    let sizes = |count| ProposalOptions::new(vec![[160, 256]; count]);
    let exchanged = [anchors[1], anchors[0]];
    for (deltas, anchors, options, word) in [
        (&deltas[..1], &anchors[..], sizes(1), "levels"),
        (&scores[..], &anchors[..], sizes(1), "deltas"),
        (&deltas[..], &exchanged[..], sizes(1), "anchors"),
        (&deltas[..], &anchors[..], sizes(3), "image_sizes"),
        (&deltas[..], &anchors[..], sizes(2).weights([0.0; 4]), "weights"),
    ] {
        let on_device = device().propose(&scores, deltas, anchors, options.clone());
        assert_refused(on_device, cpu::propose(&scores, deltas, anchors, options), &[word]);
    }
}

#[test]
fn room_after_nms_follows_the_cap_on_each_group() {
    let (device, mut generator) = (open(DeviceOptions::new()), Generator::new(4));
    let ((boxes, scores), images) = (generator.detections(200_000), generator.labels(200_000, 4));
    let features = device.upload(&generator.noise((4, 256, 4, 4))).unwrap();
    let (boxes, scores) = (device.upload(&boxes).unwrap(), device.upload(&scores).unwrap());
    let record = |options| -> anyops::Result<_> {
        let (mut recording, images) = (device.record(), device.upload(&images)?);
        let keep = recording.nms(&boxes, Some(&scores), Some(&images), options)?.keep;
        let (kept, images) = (recording.gather_rows(&boxes, &keep)?, recording.gather_rows(&images, &keep)?);
        let rois = recording.boxes_to_rois(&kept, Some(&images))?;
        let crops = recording.roi_align(&features, &rois, [7, 7])?;
        Ok((crops.shape()[0], device.memory_use().in_use))
    };
    let (room, bytes) = record(NmsOptions::new(0.7).max_output_per_group(300)).unwrap();
    assert!(room == 1200 && bytes < 200 << 20, "{room} rows and {bytes} bytes");
    assert_eq!(record(NmsOptions::new(0.7)).unwrap_err().kind(), ErrorKind::TooLarge);
}
