use anyops::SoftNmsMethod::{Gaussian, Linear};
use anyops::ndarray::{Array1, Array2, Axis, array, s};
use anyops::{SoftNmsOptions, cpu};
use anyops_synthetic::Generator;
use proptest::prelude::*;

use crate::common::{assert_close, assert_refused, assert_same, both_devices, device, odd_float, seeded};

/// The linear method is exact. Returns `keep`.
fn check_linear(boxes: &Array2<f32>, scores: &Array1<f32>, options: SoftNmsOptions) -> Array1<i32> {
    let wanted = cpu::soft_nms(boxes, scores, options.clone()).unwrap();
    let comparable = |scores: &Array1<f32>| scores.mapv(|score| (!score.is_nan()).then_some(score.to_bits()));
    for device in both_devices() {
        let got = device.soft_nms(boxes, scores, options.clone()).unwrap();
        assert_same(&got.keep, &wanted.keep);
        assert_same(&comparable(&got.scores), &comparable(&wanted.scores));
    }
    wanted.keep
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn the_linear_method_has_the_bits_of_the_reference(
        seed: u64,
        count in prop_oneof![0..40_usize, 250..270_usize],
        odd in prop::collection::vec(prop::array::uniform5(odd_float()), 1..60),
        (threshold, min_score, offset) in (-0.1..0.8_f32, -0.1..0.3_f32, prop::sample::select(&[0.0_f32, 1.0][..])),
    ) {
        let options = || SoftNmsOptions::new(Linear).iou_threshold(threshold).min_score(min_score).offset(offset);
        let (boxes, scores) = Generator::new(seed).detections(count);
        check_linear(&boxes, &scores.mapv(|score| (score * 16.0).round() / 16.0), options());
        let odd = Array2::from(odd);
        check_linear(&odd.slice(s![.., ..4]).to_owned(), &odd.column(4).to_owned(), options());
    }
}

#[test]
fn picks_go_on_across_dispatches_and_may_end_early() {
    let (boxes, scores) = Generator::new(1).detections(3500);
    assert_eq!(check_linear(&boxes, &scores, SoftNmsOptions::new(Linear).min_score(0.0)).len(), 3500);
    assert!(check_linear(&boxes, &scores, SoftNmsOptions::new(Linear).min_score(0.5)).len() < 500);
}

#[test]
fn the_gaussian_method_matches_the_reference() {
    let (boxes, scores) = Generator::new(2).detections(300);
    for sigma in [0.5, 0.05, 1e-40] {
        let options = || SoftNmsOptions::new(Gaussian).sigma(sigma).min_score(0.05).iou_threshold(0.9);
        let [got, wanted] = [device().soft_nms(&boxes, &scores, options()), cpu::soft_nms(&boxes, &scores, options())]
            .map(Result::unwrap);
        assert_same(&got.keep, &wanted.keep);
        assert_close(&got.scores, &wanted.scores);
    }
}

#[test]
fn the_first_pick_is_kept_below_the_least_score() {
    let apart = array![[0.0, 0.0, 1.0, 1.0], [5.0, 5.0, 6.0, 6.0]];
    assert_eq!(check_linear(&apart, &array![0.1, 0.2], SoftNmsOptions::new(Linear).min_score(0.5)), array![1]);
}

#[test]
fn bad_arguments_are_refused_by_name() {
    let gaussian = || SoftNmsOptions::new(Gaussian);
    for (rows, options, word) in [
        (3, gaussian(), "scores"),
        (2, gaussian().sigma(0.0), "sigma"),
        (2, gaussian().min_score(f32::NAN), "min_score"),
    ] {
        let (boxes, scores) = (Array2::zeros((2, 4)), Array1::zeros(rows));
        assert_refused(
            device().soft_nms(&boxes, &scores, options.clone()),
            cpu::soft_nms(&boxes, &scores, options),
            &[word],
        );
    }
}

#[test]
fn each_group_is_softened_as_if_it_were_alone() {
    let mut generator = Generator::new(5);
    for (count, classes) in [(0, 1), (1, 1), (700, 3), (900, 400)] {
        let ((boxes, scores), groups) = (generator.detections(count), generator.labels(count, classes) * 1_000_003 - 7);
        let options = SoftNmsOptions::new(Linear).min_score(0.2);
        let wanted = cpu::soft_nms_by_group(&boxes, &scores, &groups, options.clone()).unwrap();
        for device in both_devices() {
            assert_eq!(device.soft_nms_by_group(&boxes, &scores, &groups, options.clone()).unwrap(), wanted);
        }
        let members: Vec<_> = (0..count).filter(|&row| groups[row] == groups[0]).collect();
        let alone =
            cpu::soft_nms(&boxes.select(Axis(0), &members), &scores.select(Axis(0), &members), options).unwrap();
        let picks = wanted.keep.iter().map(|&row| row as usize).filter(|&row| groups[row] == groups[0]);
        assert!(picks.eq(alone.keep.iter().map(|&row| members[row as usize])));
    }
}
