use anyops::ndarray::{Array2, array, s};
use anyops::{AtCapacity, Device, VoxelizeOptions, VoxelizeOutput, cpu};
use anyops_synthetic::Generator;
use proptest::prelude::*;

use crate::common::{assert_close, assert_refused, assert_same, both_devices, cramped, device, seeded};

const RANGE: [f32; 6] = [-6.0, -4.0, -2.0, 6.0, 4.0, 2.0];

fn check(device: &Device, points: &Array2<f32>, options: &VoxelizeOptions) -> VoxelizeOutput {
    let wanted = cpu::voxelize(points, options.clone()).unwrap();
    let got = device.voxelize(points, options.clone()).unwrap();
    assert_same(&got.coords, &wanted.coords);
    assert_same(&got.site_coords, &wanted.site_coords);
    assert_same(&got.counts, &wanted.counts);
    assert_same(&got.voxels.mapv(f32::to_bits), &wanted.voxels.mapv(f32::to_bits));
    assert_close(&got.means, &wanted.means);
    got
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn matches_the_reference(
        seed: u64,
        count in prop_oneof![1..20_usize, 250..260_usize, 2040..6000_usize],
        columns in 3..7_usize,
        size in prop::array::uniform3(0.1..3.0_f32),
        max_points in 1..40_usize,
        max_voxels in prop_oneof![1..300_usize, Just(usize::MAX)],
        at_capacity in prop::sample::select(&[AtCapacity::Skip, AtCapacity::Stop][..]),
    ) {
        let points = Generator::new(seed).noise((count, columns)) * 4.5;
        check(device(), &points, &VoxelizeOptions::new(size, RANGE, max_points, max_voxels).at_capacity(at_capacity));
    }
}

#[test]
fn the_rules_at_capacity_differ_in_later_points_of_open_voxels() {
    let points = array![[0.5, 0.5, 0.5], [9.0, 0.0, 0.0], [0.6, 0.5, 0.5], [1.5, 0.5, 0.5], [0.7, 0.5, 0.5]];
    for (rule, count) in [(AtCapacity::Skip, 3), (AtCapacity::Stop, 2)] {
        let options = VoxelizeOptions::new([1.0; 3], RANGE, 5, 1).at_capacity(rule);
        assert_eq!(check(device(), &points, &options).counts, array![count]);
    }
}

#[test]
fn points_within_a_step_of_a_border_get_the_cpus_cells() {
    let size = [0.1, 0.05, 0.3];
    let points = Array2::from_shape_fn((3000, 3), |(row, axis)| {
        let border = RANGE[axis] + (row / 3 * [1, 7, 3][axis] % [121, 161, 14][axis]) as f32 * size[axis];
        [border.next_down(), border, border.next_up()][row % 3]
    });
    for device in both_devices() {
        check(device, &points, &VoxelizeOptions::new(size, RANGE, 3, 4000));
    }
}

#[test]
fn odd_coordinates_are_dropped_or_kept_as_on_the_cpu() {
    let odd = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, f32::MIN, -0.0, 1e-45, -1e-45, -1e-38, 1.0];
    let points = Array2::from_shape_fn((1000, 3), |(row, axis)| odd[row / 10_usize.pow(axis as u32) % 10]);
    let found =
        check(device(), &points, &VoxelizeOptions::new([4.0, 1.0, 0.5], [0.0, 0.0, 0.0, 8.0, 8.0, 8.0], 50, 50));
    assert_eq!(found.coords.nrows(), 4);
}

#[test]
fn every_point_in_one_voxel() {
    let points = Generator::new(1).noise((70_000, 3)) * 0.4 + 0.5;
    assert_eq!(check(device(), &points, &VoxelizeOptions::new([1.0; 3], RANGE, 1 << 15, 2)).counts, array![1 << 15]);
}

#[test]
fn more_elements_than_one_axis_of_workgroups() {
    let points = Generator::new(3).noise((130, 4)) * 0.4;
    let options = |max_points| VoxelizeOptions::new([1e-3; 3], RANGE, max_points, 130);
    let (got, wanted) = (device().voxelize(&points, options(1 << 15)).unwrap(), check(device(), &points, &options(1)));
    assert_same(&got.voxels.slice(s![.., ..1, ..]), &wanted.voxels);
    assert!(got.voxels.len() > 65_535 * 256 && got.voxels.slice(s![.., 1.., ..]).iter().all(|&value| value == 0.0));
}

#[test]
fn the_grid_may_be_huge_and_the_voxels_may_span_buffers() {
    let found =
        check(cramped(), &Generator::new(2).noise((9000, 4)), &VoxelizeOptions::new([1e-7; 3], RANGE, 20, 9000));
    assert_eq!(found.counts.len(), 9000);
}

#[test]
fn no_points_in_the_grid_give_empty_output() {
    for points in [Array2::zeros((0, 4)), Array2::from_elem((7, 4), 99.0)] {
        assert_eq!(check(device(), &points, &VoxelizeOptions::new([1.0; 3], RANGE, 5, 9)).voxels.dim(), (0, 5, 4));
    }
}

#[test]
fn bad_arguments_are_refused_by_name() {
    let options = VoxelizeOptions::new;
    for (columns, options, word) in [
        (2, options([1.0; 3], RANGE, 5, 9), "points"),
        (3, options([1.0, 0.0, 1.0], RANGE, 5, 9), "voxel_size"),
        (3, options([f32::NAN; 3], RANGE, 5, 9), "voxel_size"),
        (3, options([1e-30; 3], RANGE, 5, 9), "voxel_size"),
        (3, options([1.0; 3], [1.0, 0.0, 0.0, 0.0, 1.0, 1.0], 5, 9), "range"),
        (3, options([1.0; 3], [f32::INFINITY; 6], 5, 9), "range"),
        (3, options([1.0; 3], RANGE, 0, 9), "max_points"),
        (3, options([1.0; 3], RANGE, usize::MAX, 9), "max_points"),
        (3, options([1.0; 3], RANGE, 5, 0), "max_voxels"),
    ] {
        let points = Array2::zeros((4, columns));
        assert_refused(device().voxelize(&points, options.clone()), cpu::voxelize(&points, options), &[word]);
    }
}

#[test]
fn a_batch_is_its_frames_one_after_another() {
    let frames = [3000, 0, 7, 600].map(|count| Generator::new(count as u64).noise((count, 5)) * 4.5);
    let (views, options) = (frames.each_ref().map(|frame| frame.view()), VoxelizeOptions::new([0.7; 3], RANGE, 3, 400));
    let wanted = cpu::voxelize_batch(&views, options.clone()).unwrap();
    let mut start = 0;
    for (number, frame) in frames.iter().enumerate() {
        let alone = cpu::voxelize(frame, options.clone()).unwrap();
        let rows = start..start + alone.counts.len();
        assert_same(&wanted.site_coords.slice(s![rows.clone(), 1..]), &alone.coords);
        assert_same(&wanted.means.slice(s![rows.clone(), ..]), &alone.means);
        assert!(wanted.site_coords.slice(s![rows.clone(), 0]).iter().all(|&frame| frame == number as i32));
        start = rows.end;
    }
    assert_eq!(start, wanted.counts.len());
    for device in both_devices() {
        let got = device.voxelize_batch(&views, options.clone()).unwrap();
        assert_same(&got.site_coords, &wanted.site_coords);
        assert_same(&got.voxels, &wanted.voxels);
        assert_close(&got.means, &wanted.means);
    }
    let unlike = [views[0], views[0].slice_move(s![.., ..4])];
    assert_refused(
        device().voxelize_batch(&unlike, options.clone()),
        cpu::voxelize_batch(&unlike, options),
        &["columns"],
    );
}
