//! NMS on enough boxes that the device and the reference each use their index, and on its worst inputs.

use std::sync::LazyLock;

use anyops::ndarray::{Array1, Array2, array, s};
use anyops::{Device, DeviceOptions, NmsOptions, cpu};
use anyops_synthetic::Generator;

use crate::common::{assert_same, device, open};
use crate::nms::check;

/// On the device below, these boxes have an index whatever the adapter.
const INDEXED: usize = 6000;

/// Its buffers allow only the shortest chunks.
static NARROW: LazyLock<Device> = LazyLock::new(|| open(DeviceOptions::new().max_buffer_bytes(1 << 19)));

/// Boxes with sides from 4 to 24, of which about one in ten touches another.
fn scattered(count: usize) -> (Array2<f32>, Array1<f32>) {
    let (mut generator, side) = (Generator::new(3), 80.0 * (count as f32).sqrt());
    (generator.rois(count, 1, [side, side], 4.0..24.0).slice_move(s![.., 1..]), generator.noise(count))
}

/// Detections on both sides of both axes, among boxes of every size and distance, and boxes without a proper area.
fn motley() -> (Array2<f32>, Array1<f32>) {
    let (mut boxes, scores) = Generator::new(1).detections(INDEXED);
    boxes -= 500.0;
    for (step, scale) in [(3, 30.0), (7, 1e-3), (101, 1e-12), (103, 1e-24), (107, 1e9), (109, 1e30), (113, -1.0)] {
        boxes.slice_mut(s![1..;step, ..]).mapv_inplace(|corner| corner * scale);
    }
    boxes.slice_mut(s![2..;11, ..]).mapv_inplace(|corner| corner + 3e7);
    boxes.slice_mut(s![3..;997, 2]).fill(1e38);
    boxes.slice_mut(s![4..;499, ..]).fill(0.0);
    (boxes, scores)
}

#[test]
fn the_index_misses_nothing_whatever_the_sizes_groups_and_threshold() {
    let (boxes, scores) = motley();
    let few = Generator::new(2).labels(INDEXED, 5).mapv(|label| label.wrapping_mul(i32::MAX / 2));
    let many = Generator::new(2).labels(INDEXED, 2000);
    for (groups, options) in [
        (None, NmsOptions::new(0.7)),
        (None, NmsOptions::new(0.0).offset(1.0)),
        (Some(&few), NmsOptions::new(0.3).offset(1.0).score_threshold(0.1)),
        (Some(&few), NmsOptions::new(1.0).inclusive(true).max_output(5000)),
        (Some(&many), NmsOptions::new(-1.0)),
    ] {
        check(&NARROW, &boxes, Some(&scores), groups, options);
    }
}

#[test]
fn the_references_index_changes_no_answer() {
    let (boxes, scores) = motley();
    let (boxes, scores) = (boxes.slice(s![..2500, ..]), scores.slice(s![..2500]));
    let mut ranking: Vec<_> = (0..2500).collect();
    ranking.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    for offset in [0.0, 1.0] {
        let ious = cpu::box_iou(&boxes, &boxes, anyops::IouOptions::new().offset(offset)).unwrap();
        for threshold in [0.0, 0.2, 0.8] {
            let (mut keep, mut owner) = (vec![], Array1::zeros(2500));
            for &row in &ranking {
                let winner = keep.iter().copied().find(|&kept| ious[[kept, row]] > threshold);
                keep.extend(winner.is_none().then_some(row));
                owner[row] = winner.unwrap_or(row) as i32;
            }
            let found = cpu::nms(&boxes, Some(&scores), None, NmsOptions::new(threshold).offset(offset).owner(true));
            assert_same(&found.unwrap().owner.unwrap(), &owner);
        }
    }
}

#[test]
fn a_search_of_more_steps_than_one_invocation_may_take_is_finished() {
    // Each small box ranks before those to its left, so every one of them is a better owner of the long ones.
    let small = (0..INDEXED - 300).rev().map(|at| [2 * at, 0, 2 * at + 1, 1]);
    let long = (0..300).map(|at| [0, 0, 2 * INDEXED - 30 * at, 1]);
    let boxes = Array2::from(small.chain(long).collect::<Vec<_>>()).mapv(|corner| corner as f32);
    assert_eq!(check(&NARROW, &boxes, None, None, 0.0).len(), INDEXED - 300);
}

#[test]
fn rotated_boxes_of_mixed_sizes_go_through_the_index() {
    // Each place has a box, its near twin, one across them, and a small one within all three.
    let places = INDEXED / 4;
    let boxes = (0..INDEXED).map(|row| {
        let (place, [length, angle]) =
            (row % places, [[20.0, 0.8], [20.0, 0.85], [20.0, 2.4], [1.0, 0.0]][row / places]);
        [(place % 100 * 30) as f32 - 900.0, (place / 100 * 30) as f32, length, length / 5.0, angle]
    });
    let boxes = Array2::from(boxes.collect::<Vec<_>>());
    for (threshold, kept) in [(0.5, 3 * places), (0.05, 2 * places), (0.0, places), (-1.0, 1)] {
        let options = || NmsOptions::new(threshold).owner(true);
        let found = NARROW.nms_rotated(&boxes, None, None, options()).unwrap();
        assert_eq!(found.keep.len(), kept);
        assert!(found == cpu::nms_rotated(&boxes, None, None, options()).unwrap());
    }
}

/// Returns `keep`, on which device and reference must agree.
fn keep(device: &Device, boxes: &Array2<f32>, scores: Option<&Array1<f32>>, threshold: f32) -> Array1<i32> {
    let scores = scores.map(|scores| &**scores);
    let keep = device.nms(boxes, scores, None, threshold).unwrap().keep;
    assert_same(&keep, &cpu::nms(boxes, scores, None, threshold).unwrap().keep);
    keep
}

#[test]
fn a_hundred_thousand_identical_boxes() {
    let identical = Array2::from_shape_fn((100_000, 4), |(_, side)| (side / 2) as f32);
    assert_eq!(keep(device(), &identical, None, 0.5), array![0]);
    assert_eq!(keep(device(), &identical, None, 1.0).len(), 100_000);
}

#[test]
fn a_chain_of_a_hundred_thousand() {
    let boxes = Array2::from_shape_fn((100_000, 4), |(row, side)| [row, 0, row + 4, 4][side] as f32);
    assert_same(&keep(device(), &boxes, None, 0.5), &Array1::from_iter((0..100_000).step_by(2)));
}

#[test]
#[ignore = "slow: half a million boxes"]
fn half_a_million_mostly_disjoint_boxes_need_little_memory() {
    let (device, (boxes, scores)) = (open(DeviceOptions::new()), scattered(500_000));
    assert!((490_000..500_000).contains(&keep(&device, &boxes, Some(&scores), 0.3).len()));
    assert!(device.memory_use().peak < 110 << 20, "{:?}", device.memory_use());
}
