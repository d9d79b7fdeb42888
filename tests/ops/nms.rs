use anyops::ndarray::{Array1, Array2, Axis, array, s};
use anyops::{Device, NmsOptions, cpu};
use anyops_synthetic::Generator;
use proptest::prelude::*;

use crate::common::{assert_refused, assert_same, both_devices, cramped, device, odd_float, seeded};

/// Returns `keep`.
pub fn check(
    device: &Device,
    boxes: &Array2<f32>,
    scores: Option<&Array1<f32>>,
    groups: Option<&Array1<i32>>,
    options: impl Into<NmsOptions>,
) -> Array1<i32> {
    let (scores, groups, options) = (scores.map(|scores| &**scores), groups.map(|groups| &**groups), options.into());
    let wanted = cpu::nms(boxes, scores, groups, options.clone().owner(true)).unwrap();
    let got = device.nms(boxes, scores, groups, options.clone().owner(true)).unwrap();
    assert_same(&got.keep, &wanted.keep);
    assert_same(&got.owner.unwrap(), &wanted.owner.unwrap());
    for without_owner in [device.nms(boxes, scores, groups, options.clone()), cpu::nms(boxes, scores, groups, options)]
    {
        let without_owner = without_owner.unwrap();
        assert_same(&without_owner.keep, &wanted.keep);
        assert_eq!(without_owner.owner, None);
    }
    got.keep
}

fn any_options() -> impl Strategy<Value = NmsOptions> {
    let threshold =
        prop_oneof![4 => 0.0..1.0_f32, 2 => prop::sample::select(&[-0.5, 0.0, 0.25, 1.0 / 3.0, 0.5, 1.0, 2.0][..])];
    (threshold, any::<[bool; 2]>(), prop::option::weighted(0.3, 0..400_usize)).prop_map(|(threshold, flags, cap)| {
        let options = NmsOptions::new(threshold).offset(u8::from(flags[0]).into()).inclusive(flags[1]);
        cap.map_or(options.clone(), |cap| options.max_output(cap))
    })
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn matches_the_reference(
        seed: u64,
        count in prop_oneof![1..70_usize, 250..260_usize, 505..520_usize, 2040..2060_usize],
        options in any_options(),
        (has_scores, has_groups, is_coarse) in any::<(bool, bool, bool)>(),
        score_threshold in prop::option::of(0.0..1.0_f32),
    ) {
        let mut generator = Generator::new(seed);
        let (mut boxes, mut scores) = generator.detections(count);
        if is_coarse {
            // Whole coordinates put many IoUs right on the threshold, and many scores tie.
            boxes.mapv_inplace(|corner| (corner / 32.0).round());
            scores.mapv_inplace(|score| (score * 8.0).round() / 8.0);
        }
        let groups = generator.labels(count, 3).mapv(|label| [i32::MIN, -1, 7][label as usize]);
        let options = score_threshold.filter(|_| has_scores).map_or(options.clone(), |least| options.score_threshold(least));
        for device in both_devices() {
            check(device, &boxes, has_scores.then_some(&scores), has_groups.then_some(&groups), options.clone());
        }
    }

    #[test]
    fn matches_the_reference_on_extreme_values(
        rows in prop::collection::vec(prop::array::uniform5(odd_float()), 1..300),
        options in any_options(),
    ) {
        let rows = Array2::from(rows);
        check(device(), &rows.slice(s![.., ..4]).to_owned(), Some(&rows.column(4).to_owned()), None, options);
    }

    #[test]
    fn decides_by_the_last_bit_of_the_iou(
        seed: u64,
        (scale, shift) in prop::sample::select(&[(1.0_f32, 0.0_f32), (1e-3, 1e3), (1e-21, 0.0), (1e16, 0.0), (1.0, 1e6)][..]),
        offset in prop::sample::select(&[0.0_f32, 1.0][..]),
    ) {
        let boxes = Generator::new(seed).detections(2).0 * scale + shift;
        let [a, b] = [0, 1].map(|row| boxes.row(row));
        let side = |low: f32, high: f32| (high - low) + offset;
        let area = |row: usize| side(boxes[[row, 0]], boxes[[row, 2]]) * side(boxes[[row, 1]], boxes[[row, 3]]);
        let both = side(a[0].max(b[0]), a[2].min(b[2])).max(0.0) * side(a[1].max(b[1]), a[3].min(b[3])).max(0.0);
        let iou = both / ((area(0) + area(1)) - both);
        prop_assume!(iou > 0.0);
        for (threshold, inclusive, kept) in [(iou, false, 2), (iou, true, 1), (iou.next_down(), false, 1), (iou.next_up(), true, 2)] {
            let options = NmsOptions::new(threshold).inclusive(inclusive).offset(offset);
            prop_assert_eq!(check(device(), &boxes, None, None, options).len(), kept);
        }
    }
}

#[test]
fn nan_ranks_first_and_ties_go_by_row() {
    let apart = Array2::from_shape_fn((7, 4), |(row, side)| (10 * row + side / 2) as f32);
    let scores = array![0.0, f32::NEG_INFINITY, -f32::NAN, -0.0, f32::INFINITY, f32::NAN, 1e-45];
    assert_eq!(check(device(), &apart, Some(&scores), None, 0.5), array![2, 5, 4, 6, 0, 3, 1]);
    assert_eq!(check(device(), &apart, Some(&scores), None, NmsOptions::new(0.5).score_threshold(-0.0)), array![4, 6]);
}

proptest! {
    #![proptest_config(seeded(20))]

    #[test]
    fn caps_on_groups_equal_one_call_for_each_group(
        seed: u64,
        count in prop_oneof![1..300_usize, 2040..2500_usize],
        group_count in 1..5,
        [candidates, per_group, overall] in prop::array::uniform3(prop_oneof![Just(usize::MAX), 0..8_usize, 20..300_usize]),
    ) {
        let mut generator = Generator::new(seed);
        let ((boxes, scores), groups) = (generator.detections(count), generator.labels(count, group_count) - 1);
        let mut ranking: Vec<_> = (0..count).collect();
        ranking.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        let mut wanted = vec![];
        for group in -1..group_count {
            let rows: Vec<_> = ranking.iter().copied().filter(|&row| groups[row] == group).take(candidates).collect();
            let keep = cpu::nms(&boxes.select(Axis(0), &rows), None, None, 0.6).unwrap().keep;
            wanted.extend(keep.iter().take(per_group).map(|&at| rows[at as usize]));
        }
        let wanted = ranking.iter().filter(|row| wanted.contains(row)).take(overall).map(|&row| row as i32);

        let options = NmsOptions::new(0.6).max_candidates_per_group(candidates).max_output_per_group(per_group).max_output(overall);
        let keep = check(cramped(), &boxes, Some(&scores), (group_count > 1).then_some(&groups), options.clone());
        assert_same(&keep, &Array1::from_iter(wanted));
        check(device(), &boxes, None, Some(&groups), options);
    }
}

#[test]
fn several_chunks_ordered_by_position() {
    let mut generator = Generator::new(1);
    let (mut boxes, scores) = generator.detections(20_000);
    boxes.slice_mut(s![..;999, 2]).fill(f32::NAN);
    boxes.slice_mut(s![5..;999, 3]).fill(1e30);
    let groups = generator.labels(20_000, 20);
    for device in both_devices() {
        check(device, &boxes, Some(&scores), None, NmsOptions::new(0.6).offset(1.0));
        check(device, &boxes, Some(&scores), Some(&groups), NmsOptions::new(0.3).score_threshold(0.05));
        check(device, &boxes, Some(&scores), None, NmsOptions::new(0.7).max_output(300));
    }
}

#[test]
fn a_low_cap_that_the_first_chunk_does_not_fill() {
    let lattice = |(row, side): (usize, usize)| (row / 100 * 4 + side / 2 * 3) as f32;
    let boxes = Array2::from_shape_fn((6000, 4), lattice);
    for device in both_devices() {
        let keep = check(device, &boxes, None, None, NmsOptions::new(0.5).max_output(50));
        assert_same(&keep, &Array1::from_iter((0..5000).step_by(100)));
    }
}

#[test]
fn a_chain_in_which_each_box_overlaps_the_next() {
    let boxes = Array2::from_shape_fn((20_000, 4), |(row, side)| [row, 0, row + 4, 4][side] as f32);
    for device in both_devices() {
        assert_same(&check(device, &boxes, None, None, 0.5), &Array1::from_iter((0..20_000).step_by(2)));
    }
}

#[test]
fn a_chain_in_which_each_box_overlaps_thousands() {
    let boxes = Array2::from_shape_fn((16_384, 4), |(row, side)| [row, 0, row + 1000, 4][side] as f32);
    assert_eq!(check(device(), &boxes, None, None, 0.5).len(), 50);
}

#[test]
fn identical_boxes_leave_one_and_empty_boxes_all() {
    let identical = Array2::from_shape_fn((5000, 4), |(_, side)| (side / 2) as f32);
    assert_eq!(check(cramped(), &identical, None, None, 0.5), array![0]);
    assert_eq!(check(device(), &identical.slice(s![..600, ..]).to_owned(), None, None, 1.0).len(), 600);
    assert_eq!(check(device(), &Array2::zeros((5000, 4)), None, None, 0.5).len(), 5000);
}

#[test]
fn no_boxes_keep_none() {
    assert_eq!(check(device(), &Array2::zeros((0, 4)), Some(&array![]), Some(&array![]), 0.5).len(), 0);
}

#[test]
fn bad_arguments_are_refused_by_name() {
    let (boxes, scores, groups) = (Array2::zeros((3, 5)), Array1::zeros(2), Array1::zeros(4));
    let (good, half) = (boxes.slice(s![.., ..4]), || NmsOptions::new(0.5));
    for (boxes, scores, groups, options, words) in [
        (boxes.view(), None, None, half(), ["boxes", "[3, 5]"]),
        (good, Some(&*scores), None, half(), ["scores", "[2]"]),
        (good, None, Some(&*groups), half(), ["groups", "[4]"]),
        (good, None, None, NmsOptions::new(f32::NAN), ["iou_threshold", "NaN"]),
        (good, None, None, half().offset(0.5), ["offset", "0.5"]),
        (good, None, None, half().score_threshold(0.1), ["score_threshold", "no scores"]),
    ] {
        let on_device = device().nms(&boxes, scores, groups, options.clone());
        assert_refused(on_device, cpu::nms(&boxes, scores, groups, options), &words);
    }
}
