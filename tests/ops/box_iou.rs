use std::f32::consts::{FRAC_PI_2, FRAC_PI_4, PI, SQRT_2};

use anyops::ndarray::{Array2, array, s};
use anyops::{IouOptions, RotatedIouOptions, cpu};
use anyops_synthetic::Generator;
use approx::assert_abs_diff_eq;
use proptest::prelude::*;

use crate::common::{assert_refused, assert_same, cramped, device, odd_float, seeded};

/// The device's answer, which must be within `tolerance` of the reference's.
fn rotated(a: &Array2<f32>, b: &Array2<f32>, tolerance: f32) -> Array2<f32> {
    let got = device().box_iou_rotated(a, b, RotatedIouOptions::new()).unwrap();
    let wanted = cpu::box_iou_rotated(a, b, RotatedIouOptions::new()).unwrap();
    for (((row, column), got), wanted) in got.indexed_iter().zip(&wanted) {
        let is_right = (got - wanted).abs() <= tolerance && [got, wanted].iter().all(|iou| (0.0..=1.0).contains(*iou));
        assert!(is_right, "{} with {}: got {got}, wanted {wanted}", a.row(row), b.row(column));
    }
    got
}

proptest! {
    #![proptest_config(seeded(30))]

    #[test]
    fn upright_iou_has_the_bits_of_the_reference(
        seed: u64,
        odd in prop::collection::vec(prop::array::uniform4(odd_float()), 1..100),
        offset in prop::sample::select(&[0.0_f32, 1.0][..]),
    ) {
        let options = || IouOptions::new().offset(offset);
        for boxes in [Generator::new(seed).detections(90).0, odd.into()] {
            let (a, b) = (boxes.view(), boxes.slice(s![..;-3, ..]));
            let [got, wanted] = [device().box_iou(&a, &b, options()), cpu::box_iou(&a, &b, options())];
            assert_same(&got.unwrap().mapv(f32::to_bits), &wanted.unwrap().mapv(f32::to_bits));
        }
    }

    #[test]
    fn rotated_iou_is_close_at_any_scale_place_and_angle(
        seed: u64,
        scale in prop::sample::select(&[1e-4_f32, 1.0, 1e4, 1e25][..]),
        distance in prop::sample::select(&[0.0_f32, 1e5][..]),
        (angles, spread) in prop::sample::select(&[(0.0_f32, 4.0_f32), (1.0, 0.01), (1e6, 9.0), (0.0, 1e30)][..]),
    ) {
        let mut boxes = Generator::new(seed).noise((80, 5));
        for mut row in boxes.outer_iter_mut() {
            // Up to 100 times as long as wide.
            let sides = [row[2], row[3]].map(|side| 10_f32.powf(side) * scale);
            let values = array![(row[0] + distance) * scale, (row[1] - distance) * scale, sides[0], sides[1], angles + spread * row[4]];
 row.assign(&values);
        }
        prop_assert!(rotated(&boxes, &boxes, 1e-4).diag().iter().all(|&iou| iou == 1.0));
    }

    #[test]
    fn rotated_iou_stays_between_0_and_1_whatever_the_boxes(odd in prop::collection::vec(prop::array::uniform5(odd_float()), 1..100)) {
        let boxes = odd.into();
        rotated(&boxes, &boxes, 1.0);
    }
}

#[test]
fn upright_iou_counts_the_offset_and_is_zero_where_undefined() {
    let boxes = array![[0.0, 0.0, 1.0, 1.0], [1.0, 1.0, 1.0, 1.0], [0.0, f32::NAN, 1.0, 1.0]];
    let iou = |offset| device().box_iou(&boxes, &boxes, IouOptions::new().offset(offset)).unwrap();
    assert_eq!(iou(0.0), array![[1.0, 0.0, 0.0], [0.0, 0.0, 0.0], [0.0, 0.0, 0.0]]);
    assert_eq!(iou(1.0), array![[1.0, 0.25, 0.0], [0.25, 1.0, 0.0], [0.0, 0.0, 0.0]]);
}

#[test]
fn quarter_turns_shared_edges_and_boxes_apart() {
    let square = array![[5.0, 5.0, 2.0, 2.0, 0.0]];
    let others = array![
        [5.0, 5.0, 2.0, 2.0, FRAC_PI_2],
        [5.0, 5.0, -2.0, -2.0, -PI],
        [5.0, 5.0, 2.0, 2.0, FRAC_PI_4],
        [5.0, 5.5, 1.0, 2.0, FRAC_PI_2],
        [7.0, 5.0, 2.0, 2.0, 0.0],
        [6.8, 6.8, 2.0, 2.0, FRAC_PI_4],
        [5.0, 5.0, -2.0, 2.0, 0.0],
        [5.0, 5.0, 2.0, 2.0, f32::INFINITY],
    ];
    let iou = rotated(&square, &others, 1e-6);
    assert_abs_diff_eq!(iou.slice(s![0, ..4]), array![1.0, 1.0, 1.0 / SQRT_2, 0.5], epsilon = 1e-6);
    assert_eq!(iou.slice(s![0, 4..]), array![0.0, 0.0, 0.0, 0.0]);
    let options = || RotatedIouOptions::new().common_area(true);
    for areas in
        [device().box_iou_rotated(&square, &others, options()), cpu::box_iou_rotated(&square, &others, options())]
    {
        assert_abs_diff_eq!(
            areas.unwrap(),
            array![[4.0, 4.0, 8.0 * (SQRT_2 - 1.0), 2.0, 0.0, 0.0, 0.0, 0.0]],
            epsilon = 1e-5
        );
    }
}

#[test]
fn a_hair_thin_box_is_the_same_as_itself_unless_it_has_no_area() {
    let boxes = Array2::from([1e-3, 1e-6, 1e-12, 1e-18].map(|width| [321.7, -55.1, 900.0, width, 0.83]).to_vec());
    assert_eq!(rotated(&boxes, &boxes, 1e-4).diag(), array![1.0, 1.0, 1.0, 0.0]);
}

#[test]
fn the_output_may_be_empty_or_span_buffers() {
    let boxes = Generator::new(1).detections(700).0;
    let iou = cramped().box_iou(&boxes, &boxes, IouOptions::new()).unwrap();
    assert_same(&iou, &cpu::box_iou(&boxes, &boxes, IouOptions::new()).unwrap());
    assert_eq!(device().box_iou(&boxes, &Array2::zeros((0, 4)), IouOptions::new()).unwrap().dim(), (700, 0));
    assert_eq!(rotated(&Array2::zeros((0, 5)), &Array2::zeros((2, 5)), 0.0).dim(), (0, 2));
}

#[test]
fn bad_arguments_are_refused_by_name() {
    let (four, five, many) = (Array2::zeros((1, 4)), Array2::zeros((1, 5)), Array2::zeros((50_000, 4)));
    for (a, b, offset, word) in [
        (&five, &four, 0.0, "boxes a"),
        (&four, &five, 0.0, "boxes b"),
        (&four, &four, 2.0, "offset"),
        (&many, &many, 0.0, "limit"),
    ] {
        let options = || IouOptions::new().offset(offset);
        assert_refused(device().box_iou(a, b, options()), cpu::box_iou(a, b, options()), &[word]);
    }
    let options = RotatedIouOptions::new;
    assert_refused(
        device().box_iou_rotated(&five, &four, options()),
        cpu::box_iou_rotated(&five, &four, options()),
        &["[N, 5]"],
    );
}
