//! The ROI and box ops past the edges of buffers and dispatches, and past their limits.

use anyops::ndarray::{Array1, Array2, Array4, Axis, arr0, array, s};
use anyops::{DeviceOptions, Error, ErrorKind, IouOptions, MultiScaleOptions, RoiAlignOptions, RotatedIouOptions};
use anyops::{SoftNmsMethod, cpu, f16};
use anyops_synthetic::Generator;
use approx::assert_abs_diff_eq;

use crate::common::{assert_close, assert_refused, assert_same, cramped, device, open};
use crate::roi_family::{Kind, Op};

#[test]
fn one_rois_output_may_span_buffers() {
    let mut generator = Generator::new(1);
    let (features, rois) = (generator.noise((2, 1400, 5, 8)), generator.rois(3, 2, [8.0, 5.0], 2.0..6.0));
    for op in [Kind::Mean, Kind::Pool, Kind::Rotated].map(|kind| Op::new(kind, [28, 14])) {
        op.check::<f16>(cramped(), &features, &op.regions(&rois));
    }
}

#[test]
fn the_rois_may_span_buffers() {
    let mut generator = Generator::new(2);
    let (features, mut rois) = (generator.noise((2, 1, 30, 30)), generator.rois(53_000, 2, [30.0, 30.0], 1.0..3.0));
    Op::new(Kind::Mean, [1, 1]).check::<f16>(cramped(), &features, &rois);
    rois[[52_900, 0]] = 2.0;
    let features = features.mapv(f16::from_f32);
    assert_refused(
        cramped().roi_align(&features, &rois, [1, 1]),
        cpu::roi_align(&features, &rois, [1, 1]),
        &["row 52900"],
    );
}

#[test]
fn rois_too_wide_to_share_their_rows_and_large_cells_on_each_level() {
    let mut generator = Generator::new(3);
    let levels = [(1, 4, 200, 320), (1, 4, 100, 160)].map(|shape| generator.noise(shape));
    let rois = array![
        [0., 3., 5., 70., 60.],
        [0., 0., 9., 300., 30.],
        [0., -900., -600., 900., 600.],
        [0., 0., 0., 320., 200.]
    ];
    let views = levels.each_ref().map(|level| level.view());
    for (size, level) in [([7, 7], 0), ([7, 7], -3)] {
        let options = || MultiScaleOptions::new(size, [1.0, 0.5]).canonical_size(100.0).canonical_level(level);
        let wanted = cpu::multi_scale_roi_align(&views, &rois, options()).unwrap();
        assert_close(&device().multi_scale_roi_align(&views, &rois, options()).unwrap(), &wanted);
    }
}

#[test]
#[ignore = "slow: several submissions of work"]
fn long_work_on_rois_is_cut_into_submissions() {
    // The host cannot know that these ROIs are small, and allows for each to cover the map.
    let mut generator = Generator::new(4);
    let (features, rois) = (generator.noise((1, 64, 180, 200)), generator.rois(4000, 1, [200.0, 180.0], 1.0..4.0));
    for op in [Kind::Mean, Kind::Pool].map(|kind| Op::new(kind, [1, 2])) {
        let grad = Array4::ones((4000, 64, 1, 2));
        let [got, wanted] = [Some(device()), None].map(|at| op.run(at, &features, &rois, &grad).unwrap());
        assert_close(&got.0, &wanted.0);
        assert_close(&got.1, &wanted.1);
    }
}

#[test]
fn more_tiles_of_a_gradient_than_one_axis_of_workgroups() {
    let (grad, shape, rois) =
        (Array4::<f32>::ones((1, 1, 1, 2)), [1, 1, 1030, 1024], array![[0., 990., 1000., 1024., 1030.]]);
    let wanted = cpu::roi_align_backward(&grad, shape, &rois, [1, 2]).unwrap();
    assert_close(&device().roi_align_backward(&grad, shape, &rois, [1, 2]).unwrap(), &wanted);
}

#[test]
fn lists_of_boxes_may_span_buffers() {
    let mut generator = Generator::new(5);
    let ((many, _), images) = (generator.detections(270_000), generator.labels(270_000, 9));
    assert_same(&cramped().boxes_from_centres(&many).unwrap(), &cpu::boxes_from_centres(&many).unwrap());
    assert_same(
        &cramped().boxes_to_rois(&many, Some(&images)).unwrap(),
        &cpu::boxes_to_rois(&many, Some(&images)).unwrap(),
    );
    let (long, short) = (many.slice(s![..70_000, ..]), many.slice(s![..5, ..]));
    for (a, b) in [(long, short), (short, long), (short.slice_move(s![..2, ..]), many.view())] {
        assert_same(
            &cramped().box_iou(&a, &b, IouOptions::new()).unwrap(),
            &cpu::box_iou(&a, &b, IouOptions::new()).unwrap(),
        );
    }
    let (rotated, options) = (generator.rotated_detections(53_000).0, RotatedIouOptions::new);
    let two = rotated.slice(s![..2, ..]);
    let wanted = cpu::box_iou_rotated(&two, &rotated, options()).unwrap();
    assert_abs_diff_eq!(cramped().box_iou_rotated(&two, &rotated, options()).unwrap(), wanted, epsilon = 1e-4);
}

#[test]
fn more_ious_than_one_axis_of_workgroups() {
    let (a, b) = (Generator::new(6).detections(4100).0, Generator::new(7).detections(4100).0);
    let (ious, rows) = (device().box_iou(&a, &b, IouOptions::new()).unwrap(), s![..;-41, ..]);
    assert_same(&ious.slice(rows), &cpu::box_iou(&a.slice(rows), &b, IouOptions::new()).unwrap());
}

#[test]
fn more_gathered_elements_than_one_axis_of_workgroups() {
    let (source, rows) = (Generator::new(9).noise((3, 4100)), Generator::new(9).labels(4100, 3));
    assert!(device().gather_rows(&source, &rows).unwrap() == cpu::gather_rows(&source, &rows).unwrap());
}

#[test]
fn one_gathered_row_and_the_list_of_rows_may_span_buffers() {
    let mut generator = Generator::new(8);
    let (wide, rows) = (generator.noise((3, 3, 200_001)).mapv(f16::from_f32), array![2, 0, 2, 1]);
    assert_same(&cramped().gather_rows(&wide, &rows).unwrap(), &wide.select(Axis(0), &[2, 0, 2, 1]));
    let (narrow, mut rows) = (generator.noise((50, 3)).mapv(f16::from_f32), generator.labels(270_000, 50));
    assert_same(&cramped().gather_rows(&narrow, &rows).unwrap(), &cpu::gather_rows(&narrow, &rows).unwrap());
    rows[269_000] = 50;
    assert_refused(cramped().gather_rows(&narrow, &rows), cpu::gather_rows(&narrow, &rows), &["entry 269000"]);
}

/// The inputs have strides of zero, so nothing but a copy of them could take memory.
#[test]
fn calls_past_a_limit_are_refused_before_any_allocation() {
    let device = open(DeviceOptions::new().max_buffer_bytes(1 << 20));
    let (float, integer) = (arr0(0.0_f32), arr0(0));
    let table = |rows: usize, columns: usize| float.broadcast((rows, columns)).unwrap();
    let maps = |shape: [usize; 4]| float.broadcast(shape).unwrap();
    let indices = |rows: usize| integer.broadcast(rows).unwrap();
    let refused = |error: Option<Error>, word: &str| {
        let error = error.unwrap_or_else(|| panic!("the call should be refused for its {word}"));
        assert!(
            error.kind() == ErrorKind::TooLarge && error.to_string().contains(word),
            "{error:?} should name {word}"
        );
    };
    macro_rules! both_refuse {
        ($word:literal, $op:ident($($argument:expr),+)) => {
            refused(device.$op($($argument),+).err(), $word);
            refused(cpu::$op($($argument),+).err(), $word);
        };
    }
    let (small, one, most) = (maps([1, 4, 8, 8]), table(1, 5), i32::MAX as usize);
    both_refuse!("side of features", roi_align(&maps([1, 1, 1, 32_769]), &one, [1, 1]));
    both_refuse!("pixels", roi_align(&maps([1, 1, 4097, 8192]), &one, [1, 1]));
    both_refuse!("pixels", roi_pool(&maps([1, 1, 2049, 4096]), &one, [1, 1]));
    both_refuse!("output_size", roi_align_max(&small, &one, [8193, 1]));
    both_refuse!("output_size", roi_align_rotated(&small, &table(9, 6), [8192, 8192]));
    both_refuse!("rois", roi_align(&small, &table(most, 5), [1, 1]));
    both_refuse!("sampling_ratio", roi_align(&small, &one, RoiAlignOptions::new([1, 1]).sampling_ratio(4097)));
    both_refuse!("gradient", roi_align_backward(&maps([1, 4, 1, 1]), [1 << 20, 4, 99, 99], &one, [1, 1]));
    both_refuse!(
        "output_size",
        roi_align_rotated_backward(&maps([1, 4, 1, 3700]), [1, 4, 8, 8], &table(1, 6), [1, 3700])
    );
    both_refuse!("levels", multi_scale_roi_align(&[small; 33], &one, MultiScaleOptions::new([1, 1], [1.0; 33])));
    both_refuse!("boxes", nms(&table((1 << 21) + 1, 4), None, None, 0.5));
    both_refuse!("boxes", nms_rotated(&table(most, 5), None, Some(&indices(most)), 0.5));
    both_refuse!("boxes", soft_nms(&table(131_073, 4), &table(131_073, 1).column(0), SoftNmsMethod::Linear));
    both_refuse!("boxes", box_iou(&table(most, 4), &table(2, 4), IouOptions::new()));
    both_refuse!("boxes", box_iou_rotated(&table(46_341, 5), &table(46_341, 5), RotatedIouOptions::new()));
    both_refuse!("boxes", boxes_from_centres(&table(most, 4)));
    both_refuse!("boxes", boxes_to_rois(&table(most, 4), Some(&indices(most))));
    both_refuse!("source", gather_rows(&table(most + 1, 1), &indices(1)));
    both_refuse!("rows", gather_rows(&table(2, 2), &indices(most)));

    // What cannot be split must fit one buffer.
    refused(device.roi_align(&maps([1, 1, 600, 600]), &one, [1, 1]).err(), "one map");
    refused(device.roi_align(&small, &one, [600, 600]).err(), "output_size");
    refused(device.roi_pool(&maps([1, 1, 400, 400]), &one, [100, 100]).err(), "weights");
    let winners = device.roi_pool_backward(&maps([1, 4, 200, 200]), &small, &one, [200, 200]);
    refused(winners.err(), "output_size");
    refused(device.nms(&Array2::zeros((22_000, 4)), None, None, 0.5).err(), "boxes");
    refused(device.soft_nms(&table(66_000, 4), &Array1::zeros(66_000), SoftNmsMethod::Linear).err(), "boxes");
    assert_eq!(device.memory_use().peak, 0);
}
