use anyops::ndarray::{Array2, Array4, array, s};
use anyops::{Device, ErrorKind, RoiAlignOptions, cpu, f16};
use anyops_synthetic::Generator;
use proptest::prelude::*;

use crate::common::{Feature, assert_close, assert_refused, both_devices, cramped, device, seeded};

/// Runs both memory orders.
fn check<T: Feature>(
    device: &Device,
    features: &Array4<f32>,
    rois: &Array2<f32>,
    options: impl Into<RoiAlignOptions>,
) -> Array4<T> {
    let (features, options) = (features.mapv(T::from_f32), options.into());
    let wanted = cpu::roi_align(&features, rois, options.clone()).unwrap();
    let channels_last = features.view().permuted_axes([0, 2, 3, 1]).as_standard_layout().into_owned();
    for features in [features.view(), channels_last.view().permuted_axes([0, 3, 1, 2])] {
        assert_close(&device.roi_align(&features, rois, options.clone()).unwrap(), &wanted);
    }
    wanted
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn matches_the_reference(
        seed: u64,
        shape in (1..4_usize, prop::sample::select(&[1, 3, 4, 20, 66, 68][..]), 1..24_usize, 1..24_usize),
        count in 1..40_usize,
        output_size in prop::sample::select(&[[1, 1], [7, 7], [3, 14], [9, 14]][..]),
        (sampling_ratio, aligned, is_coarse) in (prop_oneof![-1..4, Just(19)], any::<bool>(), any::<bool>()),
    ) {
        let mut generator = Generator::new(seed);
        let features = generator.noise(shape);
        // Any two corners: inside, outside and inverted. Whole numbers put samples right on the map's edges.
        let mut rois = generator.noise((count, 5)) * 70.0 + 45.0;
        if is_coarse {
            rois.mapv_inplace(|corner| (corner / 4.0).round() * 4.0);
        }
        rois.column_mut(0).assign(&generator.labels(count, shape.0 as i32).mapv(|image| image as f32));
        let options = RoiAlignOptions::new(output_size).spatial_scale(0.25).sampling_ratio(sampling_ratio).aligned(aligned);
        for device in both_devices() {
            check::<f32>(device, &features, &rois, options.clone());
            check::<f16>(device, &features, &rois, options.clone());
        }
    }
}

#[test]
fn samples_exactly_on_the_outer_edges_count_and_the_next_floats_do_not() {
    let features = Array4::ones((1, 1, 4, 4));
    // A ROI of no size has all its samples at its corner, less half a pixel.
    let corners = [-0.5, -0.500_000_1, 4.5, 4.5_f32.next_up()];
    let rois = Array2::from(corners.map(|x| [0.0, x, 2.0, x, 2.0]).to_vec());
    let pooled = check::<f32>(device(), &features, &rois, RoiAlignOptions::new([1, 1]).aligned(true).sampling_ratio(1));
    assert_eq!(pooled.flatten(), array![1.0, 0.0, 1.0, 0.0]);
}

#[test]
fn non_finite_and_overflowing_rois_give_zeros() {
    let mut rois = vec![[0.0, f32::MIN, 0.0, f32::MAX, 3.0], [0.0, 0.0, 0.0, 3.0, f32::MAX]];
    for odd in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
        rois.extend((1..5).map(|column| std::array::from_fn(|at| if at == column { odd } else { (at / 3) as f32 })));
    }
    for (ratio, aligned) in [(0, false), (2, false), (0, true), (2, true)] {
        let options = RoiAlignOptions::new([2, 2]).spatial_scale(2.0).sampling_ratio(ratio).aligned(aligned);
        let pooled = check::<f32>(device(), &Array4::ones((1, 4, 6, 6)), &rois.clone().into(), options);
        assert!(pooled.iter().all(|&value| value == 0.0));
    }
}

#[test]
fn enormous_rois_cost_only_the_pixels_that_they_cover() {
    let features = Generator::new(1).noise((1, 4, 20, 30)) + 100.0;
    let rois = [1e3_f32, 1e6, 3e7, 1e10, 1e30].iter().flat_map(|&far| {
        [
            [0.0, -far, -far, far, far],
            [0.0, 0.0, 2.0, far, 9.0],
            [0.0, -far, 2.0, 25.0, 9.0],
            [0.0, far, far, -far, -far],
        ]
    });
    let rois = Array2::from(rois.collect::<Vec<_>>());
    for ratio in [0, 3, 4096] {
        check::<f32>(device(), &features, &rois, RoiAlignOptions::new([3, 2]).sampling_ratio(ratio).aligned(true));
    }
    let pooled = check::<f32>(device(), &Array4::ones((1, 1, 8, 8)), &array![[0.0, 0.0, 0.0, 1e4, 8.0]], [1, 1]);
    assert_close(&(pooled * 1e4), &array![[[[8.0]]]]);
}

#[test]
fn cells_of_more_pixels_than_one_invocation_may_loop_over() {
    let features = Generator::new(2).noise((2, 4, 600, 700)) + 1.0;
    let rois = array![[1.0, 0.0, 0.0, 700.0, 600.0], [0.0, 3.0, 5.0, 40.0, 30.0], [0.0, -300.0, 100.5, 650.0, 900.0]];
    for output_size in [[1, 1], [2, 3]] {
        check::<f32>(device(), &features, &rois, output_size);
        check::<f16>(cramped(), &features, &rois, output_size);
    }
}

#[test]
fn a_nan_feature_harms_only_the_cells_that_touch_it() {
    let mut features = Generator::new(3).noise((1, 4, 12, 12));
    features.slice_mut(s![.., .., 0, ..]).fill(f32::NAN);
    features.slice_mut(s![.., .., .., 11]).fill(f32::INFINITY);
    check::<f32>(device(), &features, &array![[0.0, -9.0, 2.5, 7.5, 30.0]], [7, 7]);
}

#[test]
#[ignore = "slow: megabytes of maps"]
fn features_and_output_may_span_buffers() {
    let mut generator = Generator::new(4);
    // Several images to a buffer, and several buffers to an image.
    for (batch, channels) in [(9, 32), (2, 150)] {
        let features = generator.noise((batch, channels, 50, 60));
        let rois = generator.rois(600 / batch * 4, batch, [60.0, 50.0], 2.0..30.0);
        check::<f32>(cramped(), &features, &rois.slice(s![..;4, ..]).to_owned(), [7, 7]);
        check::<f16>(cramped(), &features, &rois, RoiAlignOptions::new([9, 14]).sampling_ratio(1));
    }
}

#[test]
fn many_small_maps_of_many_channels() {
    let mut generator = Generator::new(6);
    let features = generator.noise((50, 256, 13, 27));
    check::<f32>(device(), &features, &generator.rois(1350, 50, [27.0, 13.0], 1.0..9.0), [7, 7]);
    let (features, rois) = (features.slice_move(s![.., ..64, .., ..]), generator.rois(90, 40, [29.0, 15.0], 1.0..40.0));
    check::<f16>(cramped(), &features, &rois, [7, 7]);
}

#[test]
fn more_rois_than_one_axis_of_workgroups() {
    let mut generator = Generator::new(5);
    let rois = generator.rois(70_000, 2, [9.0, 8.0], 1.0..4.0);
    check::<f32>(device(), &generator.noise((2, 4, 8, 9)), &rois, [1, 1]);
}

#[test]
fn empty_input_gives_empty_output() {
    assert_eq!(check::<f32>(device(), &Array4::ones((1, 3, 4, 4)), &Array2::zeros((0, 5)), [7, 7]).dim(), (0, 3, 7, 7));
    assert_eq!(check::<f32>(device(), &Array4::ones((0, 3, 0, 4)), &Array2::zeros((0, 5)), [7, 7]).dim(), (0, 3, 7, 7));
    assert_eq!(check::<f32>(device(), &Array4::ones((1, 0, 4, 4)), &Array2::zeros((2, 5)), [7, 7]).dim(), (2, 0, 7, 7));
}

#[test]
fn a_bad_batch_index_is_refused_by_row() {
    for (batch, index) in [(2, 2.0), (2, -1.0), (2, 0.5), (2, 1e-45), (2, 4_294_967_296.0), (2, f32::NAN), (0, 0.0)] {
        let (features, mut rois) = (Array4::<f32>::ones((batch, 4, 5, 5)), Array2::zeros((300, 5)));
        rois.slice_mut(s![100..;70, 0]).fill(index);
        let row = if batch == 0 { "row 0" } else { "row 100" };
        let on_device = device().roi_align(&features, &rois, [7, 7]);
        assert_refused(on_device, cpu::roi_align(&features, &rois, [7, 7]), &["rois", row, &index.to_string()]);
    }
}

#[test]
fn bad_arguments_are_refused_by_name() {
    let (features, rois) = (Array4::<f32>::ones((1, 3, 4, 4)), Array2::zeros((2, 5)));
    let seven = || RoiAlignOptions::new([7, 7]);
    for (features, rois, options, word) in [
        (features.view(), rois.slice(s![.., 1..]), seven(), "rois"),
        (features.slice(s![.., .., ..0, ..]), rois.view(), seven(), "features"),
        (features.view(), rois.view(), [7, 0].into(), "output_size"),
        (features.view(), rois.view(), [usize::MAX; 2].into(), "output_size"),
        (features.view(), rois.view(), seven().spatial_scale(f32::NAN), "spatial_scale"),
        (features.view(), rois.view(), seven().sampling_ratio(i32::MAX), "sampling_ratio"),
    ] {
        assert_refused(
            device().roi_align(&features, &rois, options.clone()),
            cpu::roi_align(&features, &rois, options),
            &[word],
        );
    }
    assert_eq!(device().roi_align(&features, &rois, [30_000; 2]).unwrap_err().kind(), ErrorKind::TooLarge);
}
