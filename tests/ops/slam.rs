//! The SLAM ops that treat each pixel alone.

use anyops::ndarray::{Array1, Array2, Array3, Axis, array, indices, s};
use anyops::{ErrorKind, cpu};
use anyops_synthetic::{Flight, Generator};

use crate::common::{assert_close, assert_refused, both_devices, device};

/// Its maps take three buffers of 1 MiB. Some points come too close, and some pass behind the camera.
fn dive() -> Flight {
    let mut generator = Generator::new(0);
    let truth = generator.flight(23, [131, 207], 40);
    let mut flight = generator.drifted(&truth, 0.001);
    flight.poses.slice_mut(s![20.., 2]).scaled_add(-1.0, &array![0.6, 0.85, 1.2]);
    flight
}

/// Adapters may decide differently within rounding of a limit, which a few of many pixels come to.
#[track_caller]
fn assert_nearly_all(agreements: impl Iterator<Item = bool>) {
    let (all, wrong) = agreements.fold((0, 0), |(all, wrong), agrees| (all + 1, wrong + usize::from(!agrees)));
    assert!(all > 0 && wrong <= all / 10_000, "{wrong} of {all} differ");
}

#[test]
fn the_reference_reprojects_to_the_true_flow() {
    let flight = Generator::new(0).flight(6, [9, 14], 40);
    let (ii, jj) = flight.edges_within(3.5);
    let found = cpu::reproject(&flight.poses, &flight.disps, &flight.intrinsics, &ii, &jj).unwrap();
    assert_close(&found.coords.permuted_axes([0, 3, 1, 2]), &flight.flow(&ii, &jj));
}

#[test]
fn edges_in_any_order_across_buffers() {
    let Flight { poses, disps, intrinsics, .. } = &dive();
    let (ii, jj) = ([22, 0, 19, 9, 19, 8, 19, 3, 18, 12, 21], [0, 1, 20, 9, 21, 11, 22, 2, 21, 10, 22]);
    let wanted = cpu::reproject(poses, disps, intrinsics, &ii, &jj).unwrap();
    let distances = cpu::frame_distance(poses, disps, intrinsics, &ii, &jj, 0.7).unwrap();
    assert!(wanted.valid.iter().any(|&valid| valid == 0) && distances[6] == 1000.0 && distances[2] < 1000.0);
    for device in both_devices() {
        let got = device.reproject(poses, disps, intrinsics, &ii, &jj).unwrap();
        assert_nearly_all(got.valid.iter().zip(&wanted.valid).map(|(a, b)| a == b));
        assert_nearly_all(got.coords.iter().zip(&wanted.coords).map(|(a, b)| (a - b).abs() <= 5e-4 * (20.0 + b.abs())));
        let got = device.frame_distance(poses, disps, intrinsics, &ii, &jj, 0.7).unwrap();
        approx::assert_relative_eq!(got, distances, epsilon = 1e-4, max_relative = 1e-4);
    }
}

#[test]
fn frames_find_their_neighbours_across_buffers() {
    let Flight { poses, disps, intrinsics, .. } = &dive();
    let frames = [22, 0, 8, 9, 4, 17, 18, 11, 9, 13];
    let thresholds = Array1::linspace(0.005, 0.1, frames.len());
    let counts = cpu::depth_filter(poses, disps, intrinsics, &frames, &thresholds).unwrap();
    assert!((0..=6).all(|count| counts.iter().any(|&found| found == count)));
    let points = cpu::back_project(poses, disps, intrinsics).unwrap();
    for device in both_devices() {
        let got = device.depth_filter(poses, disps, intrinsics, &frames, &thresholds).unwrap();
        assert_nearly_all(got.iter().zip(&counts).map(|(a, b)| a == b));
        assert_close(&device.back_project(poses, disps, intrinsics).unwrap(), &points);
    }
}

#[test]
fn more_edges_than_one_axis_of_a_dispatch_or_one_buffer() {
    let Flight { poses, disps, intrinsics, .. } = &Generator::new(0).flight(370, [1, 2], 40);
    let (ii, jj): (Vec<_>, Vec<_>) = indices([370; 2]).into_iter().unzip();
    let wanted = cpu::frame_distance(poses, disps, intrinsics, &ii, &jj, 0.3).unwrap();
    assert_close(&both_devices()[1].frame_distance(poses, disps, intrinsics, &ii, &jj, 0.3).unwrap(), &wanted);
}

#[test]
fn empty_input_gives_empty_output() {
    let Flight { poses, disps, intrinsics, .. } = &Generator::new(0).flight(3, [2, 3], 40);
    let (device, flat) = (device(), &Array3::zeros((3, 0, 4)));
    assert_eq!(device.frame_distance(poses, disps, intrinsics, &[], &[], 0.3).unwrap().len(), 0);
    assert_eq!(device.frame_distance(poses, flat, intrinsics, &[2], &[0], 0.3).unwrap(), array![1000.0]);
    assert_eq!(cpu::frame_distance(poses, flat, intrinsics, &[2], &[0], 0.3).unwrap(), array![1000.0]);
    assert_eq!(device.reproject(poses, flat, intrinsics, &[2], &[0]).unwrap().coords.dim(), (1, 0, 4, 2));
    assert_eq!(device.depth_filter(poses, disps, intrinsics, &[], &array![]).unwrap().dim(), (0, 2, 3));
    assert_eq!(device.back_project(poses, &disps.slice(s![..0, .., ..]), intrinsics).unwrap().dim(), (0, 2, 3, 3));
}

#[test]
fn a_depth_that_is_not_finite_harms_no_other_pixel() {
    let Flight { poses, mut disps, intrinsics, .. } = Generator::new(0).flight(7, [6, 8], 40);
    disps.slice_mut(s![3, 2, 2..6]).assign(&array![0.0, f32::NAN, f32::INFINITY, -1e30]);
    let points = device().back_project(&poses, &disps, &intrinsics).unwrap();
    assert!(!points[[3, 2, 2, 2]].is_finite() && points.index_axis(Axis(1), 1).iter().all(|x| x.is_finite()));
    let (frames, thresholds) = ([3, 4, 0], array![0.1, 0.1, 0.1]);
    let counts = device().depth_filter(&poses, &disps, &intrinsics, &frames, &thresholds);
    assert_eq!(counts, cpu::depth_filter(&poses, &disps, &intrinsics, &frames, &thresholds));
}

#[test]
fn bad_arguments_are_named() {
    let Flight { poses, disps, intrinsics, .. } = &Generator::new(0).flight(5, [2, 3], 40);
    let (few_poses, few_maps) = (poses.slice(s![..3, ..]), disps.slice(s![..3, .., ..]));
    macro_rules! refused {
        ($op:ident($($argument:expr),+), $($word:literal),+) => {
            assert_refused(device().$op($($argument),+), cpu::$op($($argument),+), &[$($word),+])
        };
    }
    refused!(reproject(&few_poses, disps, intrinsics, &[0, 3], &[1, 1]), "ii", "entry 1 is 3");
    refused!(frame_distance(poses, &few_maps, intrinsics, &[0], &[4], 0.3), "jj", "entry 0 is 4");
    refused!(frame_distance(poses, disps, intrinsics, &[0], &[], 0.3), "ii and jj");
    refused!(frame_distance(poses, disps, intrinsics, &[0], &[1], f32::NAN), "beta");
    refused!(back_project(&few_poses, disps, intrinsics), "poses", "5 maps");
    refused!(back_project(&Array2::zeros((5, 6)), disps, intrinsics), "poses", "[5, 6]");
    refused!(back_project(poses, disps, &array![1.0]), "intrinsics");
    refused!(depth_filter(poses, disps, intrinsics, &[5], &array![0.1]), "frames");
    refused!(depth_filter(poses, disps, intrinsics, &[1, 2], &array![0.1]), "thresholds");
    refused!(depth_filter(&few_poses, disps, intrinsics, &[1], &array![0.1]), "poses", "frame 4");
    let huge = Array3::ones((1, 1, 1));
    let error = device().back_project(poses, &huge.broadcast((5, 4000, 4000)).unwrap(), intrinsics).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TooLarge);
}
