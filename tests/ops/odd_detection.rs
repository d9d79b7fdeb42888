//! The ROI and box ops on raw bit patterns and odd strides. Device and reference must agree, or refuse alike.

use std::fmt::Debug;

use anyops::ndarray::{Array, Array1, Array2, ArrayRef, Axis, Dimension, Ix1, Ix2, Ix4};
use anyops::{IouOptions, MultiScaleOptions, NmsOptions, RotatedIouOptions, SoftNmsMethod, SoftNmsOptions, cpu, f16};
use anyops_synthetic::Generator;
use approx::relative_eq;
use proptest::prelude::*;
use proptest::sample::select;

use crate::common::{assert_close, assert_same, cramped, device, seeded};
use crate::odd::{Strided, agree, option, signed_odd};
use crate::roi_family::{KINDS, Op};

/// Odd values alone would rarely make boxes that overlap, or ROIs that touch the map.
fn coordinate() -> impl Strategy<Value = f32> {
    prop_oneof![2 => signed_odd(), 2 => (-2..12).prop_map(|whole| whole as f32), 1 => -2.0..12.0_f32]
}

fn integer() -> impl Strategy<Value = i32> {
    prop_oneof![6 => 0..3, 2 => select(&[i32::MIN, -1, 5, 65, 4097, i32::MAX][..]), 1 => any::<i32>()]
}

fn cap() -> impl Strategy<Value = usize> {
    select(&[0, 1, 20, u32::MAX as usize, usize::MAX / 2 + 1, usize::MAX, usize::MAX, usize::MAX][..])
}

fn list<T: Clone + Debug>(rows: usize, value: impl Strategy<Value = T>) -> impl Strategy<Value = Strided<T, Ix1>> {
    (prop::collection::vec(value, rows), any::<u32>())
        .prop_map(|(values, style)| Strided::new(Array1::from(values), style))
}

fn table(rows: usize, columns: usize) -> impl Strategy<Value = Strided<f32, Ix2>> {
    (prop::collection::vec(coordinate(), rows * columns), any::<u32>())
        .prop_map(move |(values, style)| Strided::new(Array2::from_shape_vec((rows, columns), values).unwrap(), style))
}

/// ROIs on two images. At times one batch index is odd too.
fn rois(columns: usize) -> impl Strategy<Value = Strided<f32, Ix2>> {
    (table(24, columns), prop::option::weighted(0.15, signed_odd()), any::<u32>()).prop_map(|(rois, index, style)| {
        let mut rois = rois.view().to_owned();
        rois.column_mut(0).iter_mut().zip([0.0, 1.0, -0.0].into_iter().cycle()).for_each(|(at, image)| *at = image);
        rois[[7, 0]] = index.unwrap_or(1.0);
        Strided::new(rois, style)
    })
}

fn output_size() -> impl Strategy<Value = [usize; 2]> {
    prop_oneof![9 => Just([7, 7]), 1 => prop::array::uniform2(select(&[0, 8193, 1 << 31, usize::MAX][..]))]
}

fn noise(shape: [usize; 4], style: u32) -> Strided<f32, Ix4> {
    Strided::new(Generator::new(style.into()).noise(shape) / 4.0, style)
}

/// NaNs have no particular payload.
fn bits<D: Dimension>(values: &ArrayRef<f32, D>) -> Array<Option<u32>, D> {
    values.mapv(|value| (!value.is_nan()).then_some(value.to_bits()))
}

/// Whether the rotated IoU promises any accuracy for this box.
fn is_stout(values: &ArrayRef<f32, Ix1>) -> bool {
    let [w, h] = [values[2], values[3]].map(|side| f64::from(side).abs());
    !(w * h).is_finite() || w * h == 0.0 || w.max(h) <= 100.0 * w.min(h)
}

prop_compose! {
    fn roi_op()(kind in select(&KINDS[..]), size in output_size(), scale in option(&[1.0, 0.5]), ratio in integer(), aligned in any::<bool>())
        (op in Just(Op { kind, size, scale, ratio, aligned }), rois in rois(kind.columns())) -> (Op, Strided<f32, Ix2>) {
        (op, rois)
    }
}

prop_compose! {
    fn nms_options()(
        threshold in option(&[0.3, 0.6]),
        offset in prop_oneof![1 => option(&[1.0]), 3 => Just(0.0)],
        inclusive in any::<bool>(),
        least_score in prop::option::weighted(0.3, coordinate()),
        [candidates, per_group, overall] in prop::array::uniform3(cap()),
    ) -> (NmsOptions, f32) {
        let options = NmsOptions::new(threshold).offset(offset).inclusive(inclusive).owner(true);
        let options = options.max_candidates_per_group(candidates).max_output_per_group(per_group).max_output(overall);
        (least_score.map_or(options.clone(), |least| options.score_threshold(least)), threshold)
    }
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn roi_ops_agree_on_odd_regions((op, rois) in roi_op(), width in 7..9_usize, styles: [u32; 2]) {
        let (features, grad) = (noise([2, 4, 6, width], styles[0]), noise([24, 4, 7, 7], styles[1]));
        let [got, wanted] = [Some(device()), None].map(|at| op.run(at, &features.view(), &rois.view(), &grad.view()));
        agree(got, wanted, |got, wanted| {
            assert_close(&got.0, &wanted.0);
            assert_close(&got.1, &wanted.1);
        });
    }

    #[test]
    fn odd_features_and_gradients_harm_no_other_channel((op, rois) in roi_op(), values in list(600, any::<u16>())) {
        let mut odd = values.view().into_iter().cycle().map(|&bits| f16::from_bits(bits));
        let [features, grad] = [[2, 4, 6, 8], [24, 4, 7, 7]].map(|shape| noise(shape, 0).view().mapv(f16::from_f32));
        let [odd_features, odd_grad] = [&features, &grad].map(|clean| {
            let mut spoilt = clean.clone();
            spoilt.index_axis_mut(Axis(1), 1).mapv_inplace(|_| odd.next().unwrap());
            spoilt
        });
        let clean = op.run(Some(cramped()), &features, &rois.view(), &grad);
        for at in [Some(cramped()), None] {
            agree(op.run(at, &odd_features, &rois.view(), &odd_grad), clean.clone(), |got, wanted| {
                assert_close(&got.0.select(Axis(1), &[0, 2, 3]), &wanted.0.select(Axis(1), &[0, 2, 3]));
                assert_close(&got.1.select(Axis(1), &[0, 2, 3]), &wanted.1.select(Axis(1), &[0, 2, 3]));
            });
        }
    }

    #[test]
    fn the_pyramid_agrees_on_odd_regions(
        (rois, size, ratio, aligned, style) in (rois(5), output_size(), integer(), any::<bool>(), any::<u32>()),
        (scale, canonical_size, canonical_level) in (option(&[1.0, 0.75]), option(&[4.0]), integer()),
        levels in select(&[2, 5][..]),
    ) {
        let shapes: Vec<_> = (0..levels).map(|level| [2, 4, 9 - level, 8 >> level.min(3)]).collect();
        let scales: Vec<_> = std::iter::successors(Some(scale), |scale| Some(scale / 2.0)).take(levels).collect();
        let options = MultiScaleOptions::new(size, scales).sampling_ratio(ratio).aligned(aligned);
        let options = || options.clone().canonical_size(canonical_size).canonical_level(canonical_level);
        let features: Vec<_> = shapes.iter().map(|&shape| noise(shape, style)).collect();
        let (features, grad, rois) = (Vec::from_iter(features.iter().map(Strided::view)), noise([24, 4, 7, 7], !style), rois.view());
        agree(
            device().multi_scale_roi_align(&features, &rois, options()),
            cpu::multi_scale_roi_align(&features, &rois, options()),
            |got, wanted| assert_close(&got, &wanted),
        );
        agree(
            device().multi_scale_roi_align_backward(&grad.view(), &shapes, &rois, options()),
            cpu::multi_scale_roi_align_backward(&grad.view(), &shapes, &rois, options()),
            |got, wanted| got.iter().zip(&wanted).for_each(|(got, wanted)| assert_close(got, wanted)),
        );
    }

    #[test]
    fn nms_agrees(
        (boxes, scores, groups) in (table(700, 4), list(700, coordinate()), prop::option::of(list(700, integer()))),
        (options, _) in nms_options(),
    ) {
        let (boxes, scores, groups) = (boxes.view(), scores.view(), groups.as_ref().map(Strided::view));
        let got = device().nms(&boxes, Some(&scores), groups.as_deref(), options.clone());
        prop_assert_eq!(got, cpu::nms(&boxes, Some(&scores), groups.as_deref(), options));
    }

    #[test]
    fn rotated_boxes_agree_where_accuracy_is_promised(
        (boxes, scores) in (table(60, 5), list(60, coordinate())),
        (options, threshold) in nms_options(),
    ) {
        let (boxes, scores) = (boxes.view(), scores.view());
        let ious = cpu::box_iou_rotated(&boxes, &boxes, RotatedIouOptions::new()).unwrap();
        for ((row, column), got) in device().box_iou_rotated(&boxes, &boxes, RotatedIouOptions::new()).unwrap().indexed_iter() {
            let (a, b, wanted) = (boxes.row(row), boxes.row(column), ious[[row, column]]);
            let is_close = (got - wanted).abs() <= 1e-4 || !is_stout(&a) || !is_stout(&b);
            prop_assert!(is_close && (0.0..=1.0).contains(got), "{a} with {b}: got {got}, wanted {wanted}");
        }
        let areas = device().box_iou_rotated(&boxes, &boxes, RotatedIouOptions::new().common_area(true)).unwrap();
        prop_assert!(areas.iter().all(|&area| area >= 0.0));

        let got = device().nms_rotated(&boxes, Some(&scores), None, options.clone());
        agree(got, cpu::nms_rotated(&boxes, Some(&scores), None, options.clone()), |_, _| ());
        let is_clear = |row: usize| ious.row(row).iter().all(|iou| (iou - threshold).abs() > 1e-4);
        let rows: Vec<_> = (0..60).filter(|&row| is_stout(&boxes.row(row)) && is_clear(row)).collect();
        let (boxes, scores) = (boxes.select(Axis(0), &rows), scores.select(Axis(0), &rows));
        let got = device().nms_rotated(&boxes, Some(&scores), None, options.clone());
        prop_assert_eq!(got, cpu::nms_rotated(&boxes, Some(&scores), None, options));
    }

    #[test]
    fn soft_nms_agrees(
        (boxes, scores) in (table(60, 4), list(60, coordinate())),
        (threshold, sigma, least, offset) in (option(&[0.3]), option(&[0.5, 0.0107]), option(&[0.001]), option(&[0.0, 1.0])),
        method in select(&[SoftNmsMethod::Linear, SoftNmsMethod::Gaussian][..]),
    ) {
        let options = || SoftNmsOptions::new(method).iou_threshold(threshold).sigma(sigma).min_score(least).offset(offset);
        let (boxes, scores) = (boxes.view(), scores.view());
        agree(device().soft_nms(&boxes, &scores, options()), cpu::soft_nms(&boxes, &scores, options()), |got, wanted| {
            if method == SoftNmsMethod::Linear {
                assert_same(&got.keep, &wanted.keep);
                return assert_same(&bits(&got.scores), &bits(&wanted.scores));
            }
            // A near tie may go the other way. Its scores are still close, but later picks may differ.
            let alike = got.keep.iter().zip(&wanted.keep).take_while(|(got, wanted)| got == wanted).count();
            for (got, wanted) in got.scores.iter().zip(&wanted.scores).take(alike + 1) {
                let is_close = relative_eq!(got, wanted, epsilon = 1e-5, max_relative = 1e-3);
                assert!(is_close || got.is_nan() && wanted.is_nan(), "got {got}, wanted {wanted}");
            }
        });
    }

    #[test]
    fn upright_ious_and_conversions_have_the_bits_of_the_reference(
        (a, b, images, offset) in (table(40, 4), table(30, 4), list(40, integer()), option(&[0.0, 1.0])),
    ) {
        let (a, b, images, options) = (a.view(), b.view(), images.view(), || IouOptions::new().offset(offset));
        let same_bits = |got: Array2<f32>, wanted: Array2<f32>| assert_same(&bits(&got), &bits(&wanted));
        agree(device().box_iou(&a, &b, options()), cpu::box_iou(&a, &b, options()), same_bits);
        agree(device().boxes_from_centres(&a), cpu::boxes_from_centres(&a), same_bits);
        agree(device().boxes_to_rois(&a, Some(&images)), cpu::boxes_to_rois(&a, Some(&images)), same_bits);
    }

    #[test]
    fn gathered_rows_keep_every_bit((source, rows) in (table(65, 3), list(3, integer()))) {
        let (source, rows) = (source.view(), rows.view());
        agree(device().gather_rows(&source, &rows), cpu::gather_rows(&source, &rows), |got, wanted| {
            assert_same(&got.mapv(f32::to_bits), &wanted.mapv(f32::to_bits));
        });
        let halves = source.mapv(|value| f16::from_bits((value.to_bits() >> 16) as u16));
        agree(cramped().gather_rows(&halves.t(), &rows), cpu::gather_rows(&halves.t(), &rows), |got, wanted| {
            assert_same(&got.mapv(f16::to_bits), &wanted.mapv(f16::to_bits));
        });
    }
}
