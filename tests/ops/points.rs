//! The ops on point clouds. Both the kernels and the references search trees, so each is held to a test of every pair.

use std::f32::consts::FRAC_PI_4;
use std::ops::Range;

use anyops::ndarray::{Array1, Array2, ArrayRef2, ArrayView1, Axis, array, concatenate, s};
use anyops::{
    BallOptions, BoxMembersOptions, Device, ErrorKind, FarthestOptions, NearestOptions, PointsInBoxesOptions, cpu,
};
use anyops_synthetic::Generator;
use proptest::prelude::*;

use crate::common::{assert_refused, assert_same, both_devices, cramped, device, odd_float, seeded};

/// Rows, and the counts that cut them.
struct Batch(Array2<f32>, Vec<usize>);

impl Batch {
    fn of(clouds: &[Array2<f32>]) -> Self {
        let views: Vec<_> = clouds.iter().map(|cloud| cloud.view()).collect();
        Self(concatenate(Axis(0), &views).unwrap(), clouds.iter().map(Array2::nrows).collect())
    }

    fn clouds(&self) -> impl Iterator<Item = Range<usize>> {
        self.1.iter().scan(0, |end, count| Some(std::mem::replace(end, *end + count)..*end))
    }

    /// Each row, with the rows of `other` in its cloud.
    fn meeting(&self, other: &Self) -> Vec<(usize, Range<usize>)> {
        self.clouds().zip(other.clouds()).flat_map(|(own, others)| own.map(move |row| (row, others.clone()))).collect()
    }
}

/// Each device with the counts as they are, and one with so many empty clouds added that it takes a tree at any size.
fn ways(a: &Batch, b: &Batch) -> [(&'static Device, [Vec<usize>; 2]); 3] {
    let with = |empty: usize| [a, b].map(|batch| [&batch.1[..], &vec![0; empty]].concat());
    [(device(), with(0)), (cramped(), with(0)), (device(), with(5000))]
}

fn is_finite(row: ArrayView1<'_, f32>) -> bool {
    row.iter().all(|value| value.is_finite())
}

fn distance(a: ArrayView1<'_, f32>, b: ArrayView1<'_, f32>) -> Option<f32> {
    let [x, y, z] = [0, 1, 2].map(|axis| a[axis] - b[axis]);
    (is_finite(a) && is_finite(b)).then_some((x * x + y * y) + z * z)
}

/// For each query, the distance and row of each point that it meets.
fn distances(points: &Batch, queries: &Batch) -> Vec<Vec<(f32, i32)>> {
    let to = |query, row| Some((distance(points.0.row(row), queries.0.row(query))?, row as i32));
    queries.meeting(points).into_iter().map(|(query, rows)| rows.filter_map(|row| to(query, row)).collect()).collect()
}

fn padded<T: Copy>(lists: &[Vec<(f32, i32)>], columns: usize, field: impl Fn((f32, i32)) -> T) -> Array2<T> {
    let entry = |(row, column): (usize, usize)| lists[row].get(column).copied().unwrap_or((f32::INFINITY, -1));
    Array2::from_shape_fn((lists.len(), columns), |place| field(entry(place)))
}

#[track_caller]
fn check_nearest(points: &Batch, queries: &Batch, ks: &[usize]) {
    let mut lists = distances(points, queries);
    lists.iter_mut().for_each(|list| list.sort_by(|a, b| a.0.total_cmp(&b.0)));
    for &k in ks {
        let options = NearestOptions::new(k).counts(&points.1[..], &queries.1[..]);
        let on_devices = ways(points, queries).map(|(device, [counts, query_counts])| {
            device.nearest_neighbours(&points.0, &queries.0, options.clone().counts(counts, query_counts))
        });
        for found in [cpu::nearest_neighbours(&points.0, &queries.0, options)].into_iter().chain(on_devices) {
            let found = found.unwrap();
            assert_same(&found.indices, &padded(&lists, k, |(_, row)| row));
            assert_same(&found.square_distances, &padded(&lists, k, |(distance, _)| distance));
        }
    }
}

#[track_caller]
fn check_balls(points: &Batch, queries: &Batch, balls: &[(f32, bool, usize)]) {
    let all = distances(points, queries);
    for &(radius, inclusive, most) in balls {
        let mut lists = all.clone();
        let is_inside = |distance| if inclusive { distance <= radius * radius } else { distance < radius * radius };
        lists.iter_mut().for_each(|list| list.retain(|&(distance, _)| is_inside(distance)));
        let options = BallOptions::new(radius, most).inclusive(inclusive).counts(&points.1[..], &queries.1[..]);
        let on_devices = ways(points, queries).map(|(device, [counts, query_counts])| {
            device.ball_query(&points.0, &queries.0, None, None, options.clone().counts(counts, query_counts))
        });
        for found in [cpu::ball_query(&points.0, &queries.0, None, None, options)].into_iter().chain(on_devices) {
            assert_same(&found.unwrap(), &padded(&lists, most, |(_, row)| row));
        }
    }
}

#[track_caller]
fn check_farthest(points: &Batch, samples: &[usize], min_square_norm: f32) {
    let options = FarthestOptions::per_cloud(samples).counts(&points.1[..]).min_square_norm(min_square_norm);
    let wanted = cpu::farthest_points(&points.0, options.clone()).unwrap();
    for device in both_devices() {
        assert_same(&device.farthest_points(&points.0, options.clone()).unwrap(), &wanted);
    }
}

/// Returns the number of members.
#[track_caller]
fn check_boxes(points: &Batch, boxes: &Batch, margin: f32, grid: [usize; 3]) -> usize {
    let cell = |turned: ArrayView1<'_, f32>, point: ArrayView1<'_, f32>| {
        let ([x, y, z], (sin, cos)) = ([0, 1, 2].map(|axis| point[axis] - turned[axis]), turned[6].sin_cos());
        let (place, half) = ([x * cos + y * sin, y * cos - x * sin, z], [3, 4, 5].map(|side| turned[side] / 2.0));
        let is_inside = place[0].abs() < half[0] + margin && place[1].abs() < half[1] + margin && z.abs() <= half[2];
        let [i, j, k] = [0, 1, 2].map(|axis| {
            let cell = ((place[axis] + half[axis]) / (turned[3 + axis] / grid[axis] as f32)).floor();
            (cell as usize).min(grid[axis] - 1)
        });
        (is_inside && is_finite(turned) && is_finite(point)).then_some((i * grid[1] + j) * grid[2] + k)
    };
    let member = |row, point| Some([row, point, cell(boxes.0.row(row), points.0.row(point))?].map(|of| of as i32));
    let members = boxes.meeting(points).into_iter().flat_map(|(row, rows)| rows.filter_map(move |at| member(row, at)));
    let members = Array2::from(members.collect::<Vec<_>>());
    let mut lowest = Array1::from_elem(points.0.nrows(), -1);
    members.outer_iter().rev().for_each(|member| lowest[member[1] as usize] = member[0]);

    let options = PointsInBoxesOptions::new().margin(margin).counts(&points.1[..], &boxes.1[..]);
    let listing = BoxMembersOptions::new().margin(margin).grid(grid).counts(&points.1[..], &boxes.1[..]);
    assert_same(&cpu::points_in_boxes(&points.0, &boxes.0, options.clone()).unwrap(), &lowest);
    assert_same(&cpu::box_members(&points.0, &boxes.0, listing.clone()).unwrap(), &members);
    for (device, [counts, box_counts]) in ways(points, boxes) {
        let options = options.clone().counts(counts, box_counts);
        assert_same(&device.points_in_boxes(&points.0, &boxes.0, options).unwrap(), &lowest);
    }
    for device in both_devices() {
        assert_same(&device.box_members(&points.0, &boxes.0, listing.clone()).unwrap(), &members);
    }
    // Room for just the members makes even a small job take the tree.
    let exact = listing.max_members(members.nrows());
    assert_same(&device().box_members(&points.0, &boxes.0, exact).unwrap(), &members);
    members.nrows()
}

/// Clouds of these sizes: plain, on a lattice with many ties, in far clusters with outliers, and all in one place.
fn awkward(seed: u64, counts: &[usize]) -> Batch {
    let random = &mut Generator::new(seed);
    let cloud = |(number, &count): (usize, &usize)| {
        let mut cloud = random.noise((count, 3));
        for (row, mut point) in cloud.outer_iter_mut().enumerate() {
            point.mapv_inplace(|value| match number % 4 {
                _ if row % 97 == 5 => [f32::NAN, f32::INFINITY, 1e30 * value, 1e7 * value][row % 4],
                0 => value,
                1 => (4.0 * value).round() / 4.0,
                2 => 0.3 * value + [-5e4, 0.0, 700.0][row % 3],
                _ => 0.25,
            });
        }
        cloud
    };
    Batch::of(&counts.iter().enumerate().map(cloud).collect::<Vec<_>>())
}

/// Boxes on the rows of a batch.
fn boxes_at(centres: Batch, size: f32) -> Batch {
    let rest = Generator::new(9).noise((centres.0.nrows(), 4)) * array![size, size, size, 9.0];
    Batch(concatenate![Axis(1), centres.0, rest + array![0.9 * size, size, size, 0.0]], centres.1)
}

fn sphere(count: usize) -> Array2<f32> {
    let points = Generator::new(3).noise((count, 3));
    &points / &points.pow2().sum_axis(Axis(1)).sqrt().insert_axis(Axis(1))
}

#[test]
fn points_are_found_in_awkward_clouds_by_lists_of_any_length() {
    let points = awkward(0, &[1100, 1500, 900, 700, 0, 1, 5, 257]);
    let queries = awkward(1, &[70, 130, 60, 9, 3, 2, 0, 6]);
    check_nearest(&points, &queries, &[0, 1, 4, 17, 40]);
    check_balls(&points, &queries, &[(0.25, false, 3), (0.25, true, 16), (0.5, true, 70), (0.0, true, 2)]);
    check_balls(&points, &queries, &[(0.0, false, 2), (f32::INFINITY, false, 32), (1e30, true, 1), (1.0, true, 0)]);
}

#[test]
fn points_of_many_tiny_clouds_stay_apart() {
    let counts = |most: usize| (0..9000).map(|cloud| cloud % (most + 1)).collect::<Vec<_>>();
    // One larger cloud makes the order exact, which for so many clouds takes a fourth sort.
    let (points, queries) = (awkward(0, &[counts(6), vec![300]].concat()), awkward(1, &[counts(2), vec![9]].concat()));
    check_nearest(&points, &queries, &[3]);
    check_balls(&points, &queries, &[(0.8, false, 4)]);
    check_farthest(&points, &queries.1, 0.0);
    assert!(check_boxes(&points, &boxes_at(queries, 1.0), 0.01, [2, 1, 3]) > 1000);
}

#[test]
#[ignore = "slow: queries that test their whole cloud"]
fn points_all_as_far_from_a_query_are_swept() {
    let points = Batch::of(&[sphere(7), sphere(20_000)]);
    let queries = Batch::of(&[sphere(2), array![[0.0, 0.0, 0.0], [0.5, 0.1, 0.0], [0.0, 1e-8, 0.0]]]);
    check_nearest(&points, &queries, &[3, 20]);
    check_balls(&points, &queries, &[(0.999_999_9, true, 40), (0.999_999_7, false, 3)]);

    // Thin slanting boxes, whose bounds all hold every point. One in five holds the first.
    let needle = |row: usize| [0.0, [0.0, 0.5, 0.6, 0.7, 0.8][(row + 2) % 5], 0.0, 9.0, 0.1, 1.0, FRAC_PI_4];
    let needles = Batch::of(&[Array2::from((0..16_000).map(needle).collect::<Vec<_>>())]);
    let points = Batch::of(&[array![[0.3, 0.3, 0.1], [1.0, -1.0, 0.0], [50.0, 0.0, 0.0]]]);
    assert_eq!(check_boxes(&points, &needles, 0.0, [5, 1, 2]), 3200);
}

#[test]
fn points_fill_outputs_that_span_several_buffers() {
    let (points, queries) = (awkward(0, &[40, 25]), awkward(1, &[9000, 100]));
    check_nearest(&points, &queries, &[30, 45]);
    check_balls(&points, &queries, &[(1.5, false, 45)]);
    let boxes = Batch::of(&[Array2::from(vec![[0.0, 0.0, 0.0, 1.9, 3.0, 3.0, 0.0]; 3])]);
    assert!(check_boxes(&awkward(0, &[40_000]), &boxes, 0.0, [1; 3]) > (1 << 20) / 12);
}

#[test]
fn points_in_balls_keep_within_reach_of_their_cells() {
    let (points, queries) = (awkward(0, &[900, 400]), awkward(1, &[50, 40]));
    let cells_of = |rows: &ArrayRef2<f32>| rows.mapv(|value| (5.0 * value).floor() as i32);
    let (mut cells, mut query_cells) = (cells_of(&points.0), cells_of(&queries.0));
    (cells[[0, 0]], query_cells[[0, 0]]) = (i32::MAX, i32::MIN);
    for reach in [[0, 1, 2], [usize::MAX, 3, 9], [u32::MAX as usize - 1, 9, 9]] {
        let mut lists = distances(&points, &queries);
        for (query, list) in lists.iter_mut().enumerate() {
            let apart = |row: i32, axis| cells[[row as usize, axis]].abs_diff(query_cells[[query, axis]]) as usize;
            list.retain(|&(distance, row)| distance < 4.0 && (0..3).all(|axis| apart(row, axis) <= reach[axis]));
        }
        let options = BallOptions::new(2.0, 16).reach(reach).counts(&points.1[..], &queries.1[..]);
        let wanted = padded(&lists, 16, |(_, row)| row);
        let (cells, query_cells) = (Some(&*cells), Some(&*query_cells));
        assert_same(&cpu::ball_query(&points.0, &queries.0, cells, query_cells, options.clone()).unwrap(), &wanted);
        for (device, [counts, query_counts]) in ways(&points, &queries) {
            let options = options.clone().counts(counts, query_counts);
            assert_same(&device.ball_query(&points.0, &queries.0, cells, query_cells, options).unwrap(), &wanted);
        }
    }
}

#[test]
fn points_are_sampled_by_the_stated_rules() {
    let points = array![[f32::NAN, 0., 0.], [0., 0., 0.], [2., 0., 0.], [-2., 0., 0.], [0.1, 0., 0.]];
    let picks = |options: FarthestOptions| {
        let wanted = cpu::farthest_points(&points, options.clone()).unwrap();
        assert_eq!(device().farthest_points(&points, options).unwrap(), wanted);
        wanted.to_vec()
    };
    assert_eq!(picks(6.into()), [1, 2, 3, 4, 1, 1]);
    assert_eq!(picks(FarthestOptions::new(5).min_square_norm(4.0)), [1, 2, 3, 2, 2]);
    assert_eq!(picks(FarthestOptions::new(3).min_square_norm(5.0)), [1, 1, 1]);
    assert_eq!(picks(FarthestOptions::per_cloud([2, 1, 0, 3]).counts([1, 0, 2, 2])), [-1, -1, -1, 3, 4, 3]);
}

#[test]
fn points_are_sampled_from_awkward_clouds_past_their_end() {
    let mut points = awkward(0, &[1100, 1500, 900, 700, 0, 1, 65, 100, 64]);
    points.0.slice_mut(s![4266..4366, 1]).fill(f32::NAN);
    for min_square_norm in [0.0, 0.5, f32::INFINITY] {
        check_farthest(&points, &[90, 1400, 70, 300, 300, 70, 80, 2, 64], min_square_norm);
    }
}

#[test]
fn points_are_sampled_exactly_at_any_scale_and_among_ties_in_the_order_of_rows() {
    let grid = Array2::from_shape_fn((3000, 3), |(row, axis)| (row / [1, 20, 400][axis] % 20) as f32);
    let noise = Generator::new(5).noise((2000, 3));
    let clouds = [grid, &noise * 1e-21, &noise * 3e-9, &noise * 1e18, &noise * 2e19, &noise * array![1e-20, 1e-9, 0.0]];
    check_farthest(&Batch::of(&clouds), &[700; 6], 0.0);
}

#[test]
fn points_are_sampled_across_dispatches() {
    check_farthest(&awkward(0, &[20_000, 300]), &[4000, 200], 0.0);
}

#[test]
#[ignore = "slow: over a million points"]
fn points_of_a_cloud_of_over_a_million_are_sampled_in_turns() {
    let points = Generator::new(0).noise((1_100_000, 3));
    assert_same(&device().farthest_points(&points, 9).unwrap(), &cpu::farthest_points(&points, 9).unwrap());
}

#[test]
fn points_are_found_in_turned_boxes() {
    let points = awkward(0, &[1100, 0, 900, 30, 40]);
    assert!(check_boxes(&points, &boxes_at(awkward(1, &[400, 3, 30, 9, 0]), 0.4), 1e-5, [12, 5, 3]) > 1000);
    // On a lattice, many points lie exactly on a face or between two cells.
    let lattice = awkward(0, &[0, 2000]);
    let upright = array![[0., 0., 0., 1., 1., 1., 0.], [0.5, 0., 0., 0., 2., 0., 0.], [0., 0., 0., 1., 1., -1., 0.]];
    for margin in [0.0, 0.25, -0.25] {
        assert!(check_boxes(&lattice, &Batch(upright.clone(), vec![0, 3]), margin, [4, 2, 4]) > 0);
    }
}

#[test]
fn points_may_be_absent_and_so_may_all_else() {
    for (points, others) in [(&[0][..], &[0][..]), (&[0], &[5]), (&[5], &[0]), (&[4, 0], &[0, 4])] {
        let (points, others) = (awkward(0, points), awkward(1, others));
        check_nearest(&points, &others, &[2]);
        check_balls(&points, &others, &[(1.0, false, 2)]);
        check_farthest(&points, &others.1.iter().map(|count| 20 * count).collect::<Vec<_>>(), 0.0);
        assert_eq!(check_boxes(&points, &boxes_at(others, 9.0), 0.0, [1; 3]), 0);
    }
    let no_clouds = || Batch(Array2::zeros((0, 3)), vec![]);
    check_nearest(&no_clouds(), &no_clouds(), &[2]);
    check_farthest(&no_clouds(), &[], 0.0);
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn points_at_the_ends_of_the_floats_have_exact_distances(
        values in prop::collection::vec(odd_float(), 3 * 90),
        radius in odd_float(),
        scale in prop::sample::select(vec![1e-44, 1e-22, 1e-19, 1e19]),
    ) {
        let odd = Array2::from_shape_vec((90, 3), values).unwrap();
        let points = Batch::of(&[odd, Generator::new(0).noise((90, 3)) * scale]);
        check_nearest(&points, &points, &[4]);
        check_balls(&points, &points, &[(radius.abs().max(0.0), true, 4), (scale, false, 4)]);
        check_farthest(&points, &[70, 70], 0.0);
    }
}

#[test]
fn points_of_a_recording_have_their_members_counted_on_the_device() {
    let (points, boxes) = (awkward(0, &[3000]).0, boxes_at(awkward(1, &[50]), 0.5).0);
    let wanted = cpu::box_members(&points, &boxes, BoxMembersOptions::new()).unwrap();
    for device in both_devices() {
        let record = |options| {
            let mut recording = device.record();
            let members = recording.box_members(&device.upload(&points)?, &device.upload(&boxes)?, options)?;
            recording.finish()?;
            members.download()
        };
        assert_eq!(record(BoxMembersOptions::new()).unwrap(), wanted.view().into_dyn());
        let tight = BoxMembersOptions::new().max_members(wanted.nrows() - 1);
        let refused = cpu::box_members(&points, &boxes, tight.clone());
        assert_refused(device.box_members(&points, &boxes, tight.clone()), refused.clone(), &["members", "limit"]);
        assert_eq!(record(tight).unwrap_err(), refused.unwrap_err());
    }
}

#[test]
fn points_and_options_that_break_a_rule_are_refused() {
    let (points, boxes, cells) = (Array2::zeros((6, 3)), Array2::zeros((2, 7)), Array2::zeros((6, 3)));
    macro_rules! refuses {
        ($op:ident($($argument:expr),+): $($word:literal),+) => {
            assert_refused(device().$op($($argument),+), cpu::$op($($argument),+), &[$($word),+])
        };
    }
    let ball = || BallOptions::new(1.0, 4);
    refuses!(farthest_points(&boxes, 2): "points", "[2, 7]");
    refuses!(farthest_points(&points, usize::MAX): "samples", "limit");
    refuses!(farthest_points(&points, FarthestOptions::new(2).counts([4, 1])): "counts", "6 points", "5");
    refuses!(farthest_points(&points, FarthestOptions::per_cloud([1, 1])): "sample_counts", "1 and 2");
    refuses!(farthest_points(&points, FarthestOptions::new(2).min_square_norm(f32::NAN)): "min_square_norm");
    refuses!(nearest_neighbours(&points, &boxes, 2): "queries");
    refuses!(nearest_neighbours(&points, &points, 1 << 30): "k", "limit");
    refuses!(nearest_neighbours(&points, &points, NearestOptions::new(1).counts([6], [usize::MAX, 7])): "query_counts");
    refuses!(ball_query(&points, &points, None, None, BallOptions::new(-1.0, 4)): "radius");
    refuses!(ball_query(&points, &points, None, None, BallOptions::new(f32::NAN, 4)): "radius");
    refuses!(ball_query(&points, &points, None, None, ball().reach([1; 3])): "cells", "reach");
    refuses!(ball_query(&points, &points, Some(&cells), Some(&cells), ball()): "cells", "reach");
    refuses!(ball_query(&points, &points, Some(&cells), Some(&cells.t()), ball().reach([1; 3])): "query_cells");
    refuses!(points_in_boxes(&points, &points, PointsInBoxesOptions::new()): "boxes", "7");
    refuses!(points_in_boxes(&points, &boxes, PointsInBoxesOptions::new().margin(f32::NAN)): "margin");
    refuses!(box_members(&points, &boxes, BoxMembersOptions::new().counts([6], [1, 1])): "box_counts");
    refuses!(box_members(&points, &boxes, BoxMembersOptions::new().grid([2, 0, 2])): "grid");
    refuses!(box_members(&points, &boxes, BoxMembersOptions::new().grid([1 << 11; 3])): "grid", "limit");
    let error = cramped().farthest_points(&Array2::zeros((100_000, 3)), 1).unwrap_err();
    assert!(error.kind() == ErrorKind::TooLarge && error.to_string().contains("points"), "{error}");
}
