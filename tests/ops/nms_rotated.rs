use anyops::ndarray::{Array2, array};
use anyops::{NmsOptions, RotatedIouOptions, cpu};
use anyops_synthetic::Generator;
use proptest::prelude::*;

use crate::common::{assert_refused, assert_same, both_devices, device, seeded};

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn matches_the_reference(seed: u64, count in 1..600_usize, near in 0.05..0.9_f32, has_groups: bool, cap in 1..80_usize) {
        let mut generator = Generator::new(seed);
        let ((boxes, scores), groups) = (generator.rotated_detections(count), generator.labels(count, 3));
        // Adapters may differ on an IoU within 1e-4 of the threshold, so the threshold keeps clear of them all.
        let ious = cpu::box_iou_rotated(&boxes, &boxes, RotatedIouOptions::new()).unwrap();
        let mut thresholds = (0..).map(|step| near + step as f32 * 1e-4);
        let threshold = thresholds.find(|threshold| ious.iter().all(|iou| (iou - threshold).abs() > 1e-4)).unwrap();
        let options = NmsOptions::new(threshold).max_candidates_per_group(5 * cap).max_output_per_group(cap).owner(true);
        let groups = has_groups.then_some(&*groups);
        let wanted = cpu::nms_rotated(&boxes, Some(&scores), groups, options.clone()).unwrap();
        for device in both_devices() {
            prop_assert_eq!(&device.nms_rotated(&boxes, Some(&scores), groups, options.clone()).unwrap(), &wanted);
        }
    }
}

#[test]
fn several_chunks_ordered_by_position() {
    // Each place has a box, its near twin, and one across them.
    let boxes = (0..18_000)
        .map(|row| [(row % 100 * 30) as f32, (row / 100 % 60 * 30) as f32, 20.0, 4.0, [0.8, 0.85, 2.4][row / 6000]]);
    let boxes = Array2::from(boxes.collect::<Vec<_>>());
    let keep = device().nms_rotated(&boxes, None, None, 0.5).unwrap().keep;
    assert_same(&keep, &(0..6000).chain(12_000..18_000).collect::<anyops::ndarray::Array1<_>>());
}

#[test]
fn boxes_without_an_area_have_an_iou_of_zero_and_non_finite_ones_none() {
    let boxes = array![
        [0., 0., 4., 4., 0.],
        [0., 0., 4., 0., 0.],
        [0., 0., 4., 4., f32::NAN],
        [0., 0., 4., 4., 0.],
        [50., 0., 4., 4., 1.]
    ];
    for (options, keep) in [
        (NmsOptions::new(0.0), array![0, 1, 2, 4]),
        (NmsOptions::new(0.0).inclusive(true), array![0, 2]),
        (NmsOptions::new(1.0).inclusive(true), array![0, 1, 2, 4]),
        (NmsOptions::new(1.0), array![0, 1, 2, 3, 4]),
    ] {
        assert_eq!(cpu::nms_rotated(&boxes, None, None, options.clone()).unwrap().keep, keep);
        assert_eq!(device().nms_rotated(&boxes, None, None, options).unwrap().keep, keep);
    }
}

#[test]
fn bad_arguments_are_refused_by_name() {
    for (columns, offset, word) in [(4, 0.0, "[N, 5]"), (5, 1.0, "offset")] {
        let (boxes, options) = (Array2::zeros((2, columns)), || NmsOptions::new(0.5).offset(offset));
        assert_refused(
            device().nms_rotated(&boxes, None, None, options()),
            cpu::nms_rotated(&boxes, None, None, options()),
            &[word],
        );
    }
}
